// The list, the chosen feature, the keys and the printed page.
const DECIDED = { accept: "accepted", reject: "rejected", edited: "edited" };
const everyFeature = features.number.map((_, feature) => feature);
const nameField = data.fields.find(([name, values]) => /name/i.test(name) && values.some(Boolean));
let listed = everyFeature;

const nameOf = feature => nameField?.[1][feature] ?? "";
const titleOf = feature => [`Feature ${features.number[feature]}`, nameOf(feature)].filter(Boolean).join(": ");
const length = value => `${value.toFixed(1)} ${data.unit}`;
const shiftOf = feature => features.shift[feature] ? `moved up to ${length(features.shift[feature])}` : "not moved";

const filters = {
  "All features": () => true,
  Undecided: feature => !decisions[feature],
  Accepted: feature => decisions[feature] === "accept",
  Rejected: feature => decisions[feature] === "reject",
};
for (const [column, heading] of [["status", "Status"], ["reason", "Reason"]]) {
  for (const value of new Set(features[column].filter(Boolean))) {
    filters[`${heading}: ${value}`] = feature => features[column][feature] === value;
  }
}

// A number finds its row first. "field=value" is exact; other words must each be somewhere in the user's fields.
let searchable;
function found(query) {
  if (!query) return { row: undefined, test: () => true };
  const [name, value] = query.split(/\s*=\s*(.*)/);
  const field = value !== undefined && data.fields.find(([each]) => folded(each) === name);
  if (field) return { row: undefined, test: feature => folded(field[1][feature]) === value };
  searchable ??= everyFeature.map(feature => folded(data.fields.map(([, values]) => values[feature]).join("\n")));
  const words = query.split(/\s+/);
  const row = placeOfNumber.get(+query.replace(/^(#|row |feature )/, ""));
  return { row, test: feature => words.every(word => searchable[feature].includes(word)) };
}

function updateList() {
  const { row, test } = found(folded(byId("search").value.trim()));
  const passes = filters[byId("filter").value];
  const key = { rank: feature => feature, number: feature => features.number[feature], shift: feature => -features.shift[feature] }[byId("order").value];
  listed = everyFeature.filter(feature => feature !== row && passes(feature) && test(feature)).sort((a, b) => key(a) - key(b));
  if (row !== undefined && passes(row)) listed.unshift(row);
  showRows();
  showTally();
}

function showRows() {
  fillRows(listed, feature => [
    titleOf(feature),
    [DECIDED[decisions[feature]], features.reason[feature] || features.status[feature], shiftOf(feature)],
    { className: decisions[feature], ariaCurrent: feature === chosen, onclick: () => choose(feature) },
  ]);
}

function showTally(problem) {
  const beyond = data.total > featureCount ? ` Only the first ${count(featureCount)} by need are here.` : "";
  const unkept = isKept ? "" : " This browser cannot keep them: save before you leave.";
  const done = decisions.filter(Boolean).length;
  byId("tally").textContent = problem ?? `${count(listed.length)} of ${count(data.total)} listed, ${count(done)} decided.${unkept}${beyond}`;
  byId("save").disabled = !decided().length;
}

function explanation(feature) {
  const rank = features.rank[feature] ? `Rank ${count(features.rank[feature])}` : "Not ranked";
  const reason = features.rank[feature] && features.reason[feature] ? `: ${features.reason[feature].toLowerCase()}` : "";
  const isSharp = !pictures.length || pictures.some(({ image, box }) => overlaps(box, boxes[feature]) && (image.width || Infinity) >= box[2] - box[0]);
  return `${rank}${reason}. Status “${features.status[feature]}”; ${shiftOf(feature)}; 95% band ±${length(features.band[feature])}; `
    + `evidence ${features.evidence[feature].toFixed(2)}.${isSharp ? "" : " This page has no close-up imagery here."}`;
}

function showChosen() {
  const isChosen = chosen !== null;
  const word = isChosen ? decisions[chosen] : "";
  for (const id of [...WORDS, "clear"]) byId(id).disabled = !isChosen || isSettled(chosen);
  for (const id of WORDS) byId(id).ariaPressed = word === id;
  byId("chosen").classList.toggle("filled", isChosen);
  byId("name").textContent = isChosen ? titleOf(chosen) + (word ? ` (${DECIDED[word]})` : "") : unchosen.name;
  byId("why").textContent = isChosen ? explanation(chosen) : unchosen.why;
  const fields = isChosen ? data.fields.filter(([, values]) => values[chosen]) : [];
  byId("attributes").replaceChildren(...fields.map(([name, values]) => element("tr", [element("th", name), element("td", values[chosen])])));
}
const unchosen = { name: byId("name").textContent, why: byId("why").textContent };

function choose(feature, { frame = true } = {}) {
  chosen = feature;
  if (frame && feature !== null && isDrawn(feature)) {
    showBox(boxes[feature]);
    canvas.scrollIntoView({ block: "nearest" });
  }
  scrollToRow(listed.indexOf(feature));
  showRows();
  showChosen();
  redraw();
}

function step(by) {
  if (listed.length) choose(stepped(listed, chosen, by));
}

function decisionsChanged() {
  updateList();
  showChosen();
  redraw();
}

// A decision moves on to the next feature; clearing one stays.
function decide(word) {
  if (chosen === null) return;
  const place = listed.indexOf(chosen);
  const next = word && place >= 0 ? listed[place + 1] : undefined;
  setDecision(chosen, word);
  storeDecisions();
  decisionsChanged();
  if (next !== undefined) choose(next);
}

// A key that is held down must not decide on features that nobody has seen.
const deciding = word => event => event.repeat || decide(word);
listenToKeys(
  { a: deciding("accept"), r: deciding("reject"), c: () => decide(""), n: () => step(1), p: () => step(-1), escape: () => choose(null) },
  () => choose(listed[0] ?? null),
);

// On paper the list is whole.
function preparePrint() {
  const [width, height] = PRINTED_MAP;
  const views = [["The whole map", framing(wholeBox, width, height, 1)]];
  if (chosen !== null && isDrawn(chosen)) views.push([titleOf(chosen), framing(boxes[chosen], width, height, 0.8)]);
  printMaps(views);
  const heads = ["Rank", "Feature", "Name", "Status", "Reason", `Shift, ${data.unit}`, `Band, ±${data.unit}`, "Decision"];
  const rows = listed.map(feature => tableRow("td", [
    features.rank[feature] || "", features.number[feature], nameOf(feature), features.status[feature], features.reason[feature],
    features.shift[feature].toFixed(1), features.band[feature].toFixed(1), DECIDED[decisions[feature]] ?? "",
  ]));
  const choice = [byId("filter").value, byId("search").value].filter(Boolean).join(", ");
  byId("printed-list").replaceChildren(
    element("h2", `${choice}: ${count(listed.length)} of ${count(data.total)}`),
    element("table", [element("thead", tableRow("th", heads)), element("tbody", rows)]),
  );
}

byId("filter").append(...Object.keys(filters).map(name => element("option", name)));
for (const id of ["search", "filter", "order"]) {
  byId(id).oninput = () => {
    byId("list").scrollTop = 0;
    updateList();
  };
}
for (const id of WORDS) byId(id).onclick = () => decide(id);
byId("clear").onclick = () => decide("");
byId("next").onclick = () => step(1);
byId("previous").onclick = () => step(-1);
byId("list").onscroll = showRows;
byId("save").onclick = saveDecisions;
byId("load").onclick = () => byId("upload").click();
byId("upload").onchange = async ({ target }) => {
  const problem = loadDecisions(await target.files[0].text());
  target.value = "";
  storeDecisions();
  decisionsChanged();
  showTally(problem);
};
addEventListener("storage", () => {
  restoreDecisions();
  decisionsChanged();
});
addEventListener("beforeprint", preparePrint);
new ResizeObserver(showRows).observe(byId("list"));

restoreDecisions();
decisionsChanged();
showWhole();

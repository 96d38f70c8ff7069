// The list, the chosen feature, the keys and the printed page.
const ROW_PX = 46;
const PAN_PX = 60;
const PRINTED_MAP = [720, 400, 2.5];
const DECIDED = { accept: "accepted", reject: "rejected", edited: "edited" };
const everyFeature = features.number.map((_, feature) => feature);
const nameField = data.fields.find(([name, values]) => /name/i.test(name) && values.some(Boolean));
let listed = everyFeature;

const folded = text => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const count = number => number.toLocaleString("en");
const nameOf = feature => nameField?.[1][feature] ?? "";
const titleOf = feature => [`Feature ${features.number[feature]}`, nameOf(feature)].filter(Boolean).join(": ");
const length = value => `${value.toFixed(1)} ${data.unit}`;
const shiftOf = feature => features.shift[feature] ? `moved up to ${length(features.shift[feature])}` : "not moved";

function element(tag, content, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of [content].flat()) made.append(child);
  return made;
}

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
  byId("rows").style.height = `${listed.length * ROW_PX}px`;
  showRows();
  showTally();
}

// Only the rows in sight exist.
function showRows() {
  const first = Math.floor(byId("list").scrollTop / ROW_PX);
  const inSight = listed.slice(first, first + Math.ceil(byId("list").clientHeight / ROW_PX) + 1);
  byId("rows").replaceChildren(...inSight.map((feature, place) => {
    const notes = [DECIDED[decisions[feature]], features.reason[feature] || features.status[feature], shiftOf(feature)];
    const lines = [element("span", titleOf(feature)), element("small", notes.filter(Boolean).join(" · "))];
    const button = element("button", lines, { className: decisions[feature], ariaCurrent: feature === chosen });
    button.style.top = `${(first + place) * ROW_PX}px`;
    button.onclick = () => choose(feature);
    return button;
  }));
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
    showFeature(feature);
    canvas.scrollIntoView({ block: "nearest" });
  }
  const list = byId("list");
  const top = listed.indexOf(feature) * ROW_PX;
  if (top >= 0) list.scrollTop = Math.max(top + ROW_PX - list.clientHeight, Math.min(list.scrollTop, top));
  showRows();
  showChosen();
  redraw();
}

function step(by) {
  if (listed.length) choose(listed[Math.max(0, Math.min(listed.indexOf(chosen) + by, listed.length - 1))]);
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

const keys = {
  a: () => decide("accept"), r: () => decide("reject"), c: () => decide(""), n: () => step(1), p: () => step(-1),
  "+": () => zoomBy(ZOOM_STEP), "=": () => zoomBy(ZOOM_STEP), "-": () => zoomBy(1 / ZOOM_STEP), 0: showWhole,
  "/": () => byId("search").select(), escape: () => choose(null),
};
const arrows = { arrowleft: [PAN_PX, 0], arrowright: [-PAN_PX, 0], arrowup: [0, PAN_PX], arrowdown: [0, -PAN_PX] };

addEventListener("keydown", event => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === byId("search")) {
    if (key !== "enter") return;
    choose(listed[0] ?? null);
    canvas.focus();
  } else if (arrows[key] && event.target === canvas) {
    pan(...arrows[key]);
  } else if (keys[key]) {
    // A key that is held down must not decide on features that nobody has seen.
    if (!(event.repeat && "ar".includes(key))) keys[key]();
  } else {
    return;
  }
  event.preventDefault();
});

// On paper the maps have a size of their own, and the list is whole.
function preparePrint() {
  const [width, height] = PRINTED_MAP;
  const views = [["The whole map", framing(wholeBox, width, height, 1)]];
  if (chosen !== null && isDrawn(chosen)) views.push([titleOf(chosen), framing(boxes[chosen], width, height, 0.8)]);
  byId("printed-maps").replaceChildren(...views.map(([title, printed]) => {
    const map = element("canvas", []);
    paint(map, printed, ...PRINTED_MAP);
    return element("figure", [map, element("figcaption", `${title}. Centre: ${coordinates(printed.x, printed.y)}`)]);
  }));
  const heads = ["Rank", "Feature", "Name", "Status", "Reason", `Shift, ${data.unit}`, `Band, ±${data.unit}`, "Decision"];
  const row = (tag, cells) => element("tr", cells.map(cell => element(tag, String(cell))));
  const rows = listed.map(feature => row("td", [
    features.rank[feature] || "", features.number[feature], nameOf(feature), features.status[feature], features.reason[feature],
    features.shift[feature].toFixed(1), features.band[feature].toFixed(1), DECIDED[decisions[feature]] ?? "",
  ]));
  const choice = [byId("filter").value, byId("search").value].filter(Boolean).join(", ");
  byId("printed-list").replaceChildren(
    element("h2", `${choice}: ${count(listed.length)} of ${count(data.total)}`),
    element("table", [element("thead", row("th", heads)), element("tbody", rows)]),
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

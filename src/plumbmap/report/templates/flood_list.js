// Where to look first. An item is one feature, or the wet stretches of a line that share a rank.
const PRINTED_ITEMS = 40;
const lists = new Map();
const ranked = new Map();
let listed = [];
let chosen = null;

const single = (set, feature) => ({ set, members: [feature], rank: set.role === "line" ? 0 : set.ranks[feature] });
const itemOf = (set, feature) => ranked.get(set)?.get(set.ranks[feature]) ?? single(set, feature);
const boxOf = ({ set, members }) => members.map(feature => set.boxes[feature]).filter(isFilled).reduce(extend, emptyBox());

function makeLists() {
  const byRank = set => [...ranked.get(set).values()].sort((a, b) => a.rank - b.rank);
  for (const set of sets.filter(set => set.role !== "line" && (set === zones || set.layer.counted))) {
    const items = new Map();
    set.ranks.forEach((rank, feature) => {
      if (items.has(rank)) items.get(rank).members.push(feature);
      else if (rank) items.set(rank, single(set, feature));
    });
    ranked.set(set, items);
  }
  // Small layers first, so that a few clinics are not lost among the buildings.
  const affected = [...ranked.keys()].filter(set => set !== zones && ranked.get(set).size)
    .sort((a, b) => ranked.get(a).size - ranked.get(b).size);
  const add = (title, items) => lists.set(byId("filter").appendChild(element("option", title)), items);
  if (affected.length > 1) add("Affected: all layers", affected.flatMap(byRank).sort((a, b) => a.rank - b.rank));
  for (const set of affected) add(`Affected: ${set.layer.name}`, byRank(set));
  if (ranked.has(zones)) add("Zones, by area affected", byRank(zones));
  byId("filter").hidden = !lists.size;
}

const labelOf = ({ set, members }) => set.labels[members[0]];
const rankOf = ({ set, rank }) => set === zones ? "" : set.layer.name + (rank ? `, rank ${count(rank)}` : "");
const titleOf = item => labelOf(item) || rankOf(item);

function lengthText(length) {
  return data.unit === "m" && length >= 1000 ? `${(length / 1000).toFixed(1)} km` : `${count(Math.max(Math.round(length), 1))} ${data.unit}`;
}

function stateOf({ set, members }) {
  if (set === zones) return zones.notes[members[0]];
  if (!set.layer.counted) return "";
  const state = set.states[members[0]];
  if (set.role === "line" && isWet(state)) return "affected in places";
  if (set.role !== "wet") return data.states[state].word;
  return [SURE, LIKELY, POSSIBLE].flatMap(state => {
    const own = members.filter(feature => set.states[feature] === state);
    return own.length ? `${lengthText(own.reduce((sum, feature) => sum + set.lengths[feature], 0))} ${data.states[state].word}` : [];
  }).join(", ");
}

// A point of the item itself, which the middle of a bent road or a hollow polygon is not.
function placeOf(item) {
  const middle = middleOf(boxOf(item));
  const paths = item.members.flatMap(feature => item.set.paths[feature]);
  if (item.set.role === "point") return [...paths[0]];
  const { inside, nearest } = measure(paths, ...middle);
  return inside && !["line", "wet"].includes(item.set.role) ? middle : nearest ?? middle;
}

const zoneOf = ({ set, members }) => set.zones?.[members[0]] ?? "";
const isChosen = item => chosen?.set === item.set && chosen.members[0] === item.members[0];

// A search finds every name, dry places too, so that readers can find where they are.
function found(query) {
  const words = query.split(/\s+/);
  return sets.flatMap(set => {
    set.searchable ??= set.named.map(feature => folded(set.labels[feature]));
    const matches = set.named.filter((_, place) => words.every(word => set.searchable[place].includes(word)));
    return [...new Set(matches.map(feature => itemOf(set, feature)))];
  }).sort((a, b) => (a.rank || 1e9) - (b.rank || 1e9));
}

function updateList() {
  const query = folded(byId("search").value.trim());
  listed = query ? found(query) : lists.get(byId("filter").selectedOptions[0]) ?? [];
  byId("list").scrollTop = 0;
  byId("filter").disabled = Boolean(query);
  const cut = [...new Set(sets.map(set => set.layer))].filter(layer => layer.omitted)
    .map(layer => ` This page has no room for ${count(layer.omitted)} shapes of ${layer.name}.`);
  const unlisted = sets.some(set => set.layer.counted) ? "No asset is seen to be affected." : "";
  byId("tally").textContent = (query || lists.size ? `${count(listed.length)} ${query ? "found" : "listed"}.` : unlisted) + cut.join("");
  showRows();
}

function showRows() {
  fillRows(listed, item => {
    const worst = Math.max(...item.members.map(feature => item.set.states?.[feature] ?? DRY));
    const style = isWet(worst) ? `border-left-color: ${data.states[worst].colour}` : "";
    return [titleOf(item), [stateOf(item), zoneOf(item), labelOf(item) && rankOf(item)], { style, ariaCurrent: isChosen(item), onclick: () => visit(item) }];
  });
}

function choose(item) {
  chosen = item;
  scrollToRow(listed.findIndex(isChosen));
  showRows();
  redraw();
}

function visit(item) {
  if (!item) return;
  item.set.layer.toggle.checked = true;
  choose(item);
  if (!overlaps(boxOf(item), wholeBox)) return tell(null, [itemLine(item), "It lies outside this map."]);
  showBox(shared(boxOf(item), wholeBox));
  canvas.scrollIntoView({ block: "nearest" });
  if (item.set === zones) tell(null, [itemLine(item)]);
  else readOut(...placeOf(item), item);
}

const step = by => visit(stepped(listed, listed.find(isChosen), by));

function printList() {
  if (!listed.length) return;
  const heads = ["Rank", "Layer", "Name", "State", "Zone", "Place"];
  const rows = listed.slice(0, PRINTED_ITEMS).map(item => tableRow("td", [
    item.rank || "", item.set.layer.name, labelOf(item), stateOf(item), zoneOf(item),
    isFilled(boxOf(item)) ? coordinates(...placeOf(item)).split(" · ")[0] : "",
  ]));
  for (const row of rows) for (const column of [1, 2, 4]) row.cells[column].className = "words";
  byId("printed-list").replaceChildren(
    element("h2", `${byId("search").value || byId("filter").value}: ${count(rows.length)} of ${count(listed.length)}`),
    element("table", [element("thead", tableRow("th", heads)), element("tbody", rows)]),
  );
}

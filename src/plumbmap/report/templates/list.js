// Elements, text, and the list beside the map.
const ROW_PX = 46;
const byId = id => document.getElementById(id);
const folded = text => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const count = number => number.toLocaleString("en");

function element(tag, content, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of [content].flat()) made.append(child);
  return made;
}

const tableRow = (tag, cells) => element("tr", cells.map(cell => element(tag, String(cell))));

// Only the rows in sight exist. `describe` gives an item's title, its notes, and its button's properties.
function fillRows(items, describe) {
  const list = byId("list");
  const focusedTop = byId("rows").contains(document.activeElement) && document.activeElement.style.top;
  byId("rows").style.height = `${items.length * ROW_PX}px`;
  const first = Math.max(Math.floor(list.scrollTop / ROW_PX) - 1, 0);
  const inSight = items.slice(first, first + Math.ceil(list.clientHeight / ROW_PX) + 3);
  const buttons = inSight.map((item, place) => {
    const [title, notes, properties] = describe(item);
    const button = element("button", [element("span", title), element("small", notes.filter(Boolean).join(" · "))], properties);
    button.style.top = `${(first + place) * ROW_PX}px`;
    return button;
  });
  byId("rows").replaceChildren(...buttons);
  buttons.find(button => button.style.top === focusedTop)?.focus({ preventScroll: true });
}

function scrollToRow(place) {
  const list = byId("list");
  const top = place * ROW_PX;
  if (top >= 0) list.scrollTop = Math.max(top + ROW_PX - list.clientHeight, Math.min(list.scrollTop, top));
}

const stepped = (items, item, by) => items[Math.max(0, Math.min(items.indexOf(item) + by, items.length - 1))];

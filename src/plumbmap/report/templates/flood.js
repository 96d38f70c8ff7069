// The flood page: what is drawn, the switches and the legend, and what a tap finds.
const [AFTER, BEFORE] = [0, 1];
const THUMB_PX = 40;
const HATCH = "repeating-linear-gradient(135deg, #464646 0 1px, #fff 1px 5px)";
let marked = null;

const shownDate = () => document.querySelector("[name=date]:checked").value;
const shownStyle = () => ["confidence", "extents"].find(name => byId(name).checked);

// The share of the map's width, from the left, that shows the earlier image.
function shareBefore() {
  const width = canvas.clientWidth || PRINTED_MAP[0];
  const swiped = (THUMB_PX / 2 + (width - THUMB_PX) * byId("swipe").value / 100) / width;
  return { before: 1, swipe: swiped, after: 0 }[shownDate()];
}

// The extents belong to the later image, so the earlier one is bare.
function paintMap(pen, sight, zoom) {
  const [left, top, right, bottom] = sight;
  const divide = left + shareBefore() * (right - left);
  for (const [date, start, end] of [[BEFORE, left, divide], [AFTER, divide, right]]) {
    if (end - start < 1 / zoom) continue;
    pen.save();
    pen.beginPath();
    pen.rect(start, top, end - start, bottom - top);
    pen.clip();
    if (area) pen.clip(area.path, "evenodd");
    paintScene(pen, [start, top, end, bottom], zoom, date, date === AFTER && shownStyle());
    pen.restore();
  }
  if (chosen) paintHalo(pen, zoom, chosen);
  paintFeatures(pen, sight, zoom);
  paintLabels(pen, sight, zoom);
  if (marked) paintMarked(pen, zoom);
}

// The pixel that the readout speaks of; or while that is too small to see, a ring around it.
function paintMarked(pen, zoom) {
  const path = new Path2D();
  const margin = Math.max(7 / zoom - 0.5, 0);
  const square = new Path2D();
  square.roundRect(marked[0] - margin, marked[1] - margin, 1 + 2 * margin, 1 + 2 * margin, margin);
  path.addPath(square, onto);
  for (const [ink, width] of [["#000", 4], ["#fff", 2]]) {
    pen.strokeStyle = ink;
    pen.lineWidth = width / zoom;
    pen.stroke(path);
  }
}

function tell(pixel, lines) {
  marked = pixel;
  byId("readout").hidden = !lines.length;
  byId("told").replaceChildren(...lines.filter(Boolean).map(line => element("p", line)));
  redraw();
}

const itemLine = item => [element("b", titleOf(item)), [stateOf(item), labelOf(item) && rankOf(item)].map(part => part && ` · ${part}`).join("")];

// Only the latest question is answered, though an earlier one may wait longer for its tile.
let questions = 0;
async function readOut(x, y, item) {
  const question = ++questions;
  const point = onto.inverse().transformPoint({ x, y });
  const pixel = [Math.floor(point.x), Math.floor(point.y)];
  const isMapped = holds(sceneBox, ...pixel);
  const entry = isMapped && await classAt(...pixel);
  if (question !== questions) return;
  const isOutside = !isMapped || entry.unseen && area && !measure(area.paths, x, y).inside;
  const name = element("b", isOutside ? "Outside the mapped area" : entry.name);
  const closeUp = backdrop.dates[AFTER].findLast(tile => holds(tile.box, ...pixel));
  const shownSide = closeUp && Number((closeUp.shrink * backdrop.scene.pixel).toPrecision(2));
  const inZones = zonesAt(x, y).join(", ");
  tell(pixel, [
    item && itemLine(item),
    [item ? "This pixel: " : "", name, entry.confidence?.note ?? ""],
    inZones && `Zone: ${inZones}`,
    coordinates(x, y),
    !isOutside && !entry.isExact && "This page has only a coarse map here: see extent.tif.",
    !isOutside && closeUp.shrink > 1 && `The image here is averaged to ${shownSide} ${data.unit}.`,
  ]);
}

function tapped(x, y, reach) {
  const near = featureAt(x, y, reach);
  choose(near && itemOf(near.set, near.feature));
  readOut(x, y, chosen);
}

function dismiss() {
  choose(null);
  tell(null, []);
}

function legendEntries() {
  const style = shownDate() !== "before" && shownStyle();
  const coloured = style ? data.classes.map(each => style === "confidence" && each.confidence || each) : [];
  const entries = new Map(coloured.filter(each => each.colour).reverse().map(each => [each.name, each.colour]));
  if (!data.hasNormalWater) entries.delete("Normal water");
  if (shownDate() !== "before") entries.set("Not observed, or cannot be told", HATCH);
  if (shownDate() !== "after") entries.set("No earlier image", data.noImage);
  if (shownSets().some(set => set.layer.counted)) {
    const names = [[SURE, "sure or likely"], [POSSIBLE, "possible"], [DRY, "dry"], [UNOBSERVED, "unobserved"]];
    for (const [state, name] of names) entries.set(`Asset: ${name}`, data.states[state].colour);
  }
  if (shownSets().some(set => set !== zones && !set.layer.counted)) entries.set("Landmark, not assessed", data.boundary);
  if (shownSets().includes(zones)) entries.set("Zone", `linear-gradient(#fff 35%, ${data.boundary} 0 65%, #fff 0)`);
  return [...entries];
}

function switched() {
  const isSwiping = shownDate() === "swipe";
  byId("swipe").hidden = byId("divider").hidden = !isSwiping;
  byId("divider").style.left = `calc(${THUMB_PX / 2}px + (100% - ${THUMB_PX}px) * ${byId("swipe").value / 100})`;
  const swatch = background => element("i", [], { style: `background: ${background}` });
  byId("legend").replaceChildren(...legendEntries().map(([name, background]) => element("span", [swatch(background), name])));
  redraw();
}

function flipDate() {
  if (backdrop.dates[BEFORE]) document.querySelector(`[name=date][value=${shownDate() === "before" ? "after" : "before"}]`).click();
}

function preparePrint() {
  const [width, height] = PRINTED_MAP;
  const whole = framing(wholeBox, width, height, 1);
  const note = { before: ", before", swipe: ", before at the left and after at the right", after: "" }[shownDate()];
  const views = [[`The whole map${note}`, whole]];
  const isZoomedIn = view.zoom > 1.1 * framing(wholeBox, canvas.clientWidth, canvas.clientHeight, 1).zoom;
  if (isZoomedIn || chosen) views.push([`${chosen ? titleOf(chosen) : "The view on screen"}${note}`, view]);
  printMaps(views);
  printList();
}

async function start() {
  addOverlays(JSON.parse(new TextDecoder().decode(await inflated(data.overlays))));
  await Promise.all(coarse.map(tile => unpacked(tile).ready));
  byId("still").hidden = true;
  byId("viewer").hidden = false;
  for (const layer of new Set(sets.map(set => set.layer))) {
    layer.toggle = element("input", [], { type: "checkbox", checked: true });
    byId("switches").append(element("label", [layer.toggle, " ", layer.name]));
  }
  makeLists();
  byId("listing").hidden = byId("list-keys").hidden = !sets.length;
  updateList();
  switched();
  showWhole();
}

addEventListener("beforeprint", preparePrint);
byId("switches").onchange = byId("swipe").oninput = switched;
byId("search").oninput = byId("filter").oninput = updateList;
byId("list").onscroll = showRows;
byId("next").onclick = () => step(1);
byId("previous").onclick = () => step(-1);
byId("close").onclick = dismiss;
new ResizeObserver(showRows).observe(byId("list"));
listenToKeys(
  { e: () => byId("extents").click(), c: () => byId("confidence").click(), b: flipDate, n: () => step(1), p: () => step(-1), escape: dismiss },
  () => visit(listed[0]),
);
const started = start();

// The user's zones, assets and landmarks. A set holds features of one kind, as columns.
const [DRY, POSSIBLE, LIKELY, SURE, UNOBSERVED] = [0, 1, 2, 3, 5];
const PAINTING_ORDER = [DRY, UNOBSERVED, POSSIBLE, LIKELY, SURE];
const SMALLEST_SHAPE_PX = 5;
const MOST_MARKERS = 1500;
const SOLID_UP_TO_PX = 20;
const LINE_CASING_FROM_ZOOM = 0.5;
const QUIET_DOTS = { [DRY]: "#777", [UNOBSERVED]: "#a9aeb6" };
const sets = [];
let zones;
let area;

// `role` is "zone", "line", "wet" (the stretches of lines), "polygon" or "point". `layer` has the name and the switch.
function makeSet(role, layer, { paths, ...columns }) {
  const boxes = columns.labels.map(emptyBox);
  const set = { role, layer, boxes, paths: decode(paths, boxes), ...columns };
  const all = boxes.map((_, feature) => feature);
  // A line's wet stretches are a set of their own, and are drawn over it.
  const drawnAs = feature => role === "line" && set.states[feature] !== UNOBSERVED ? DRY : set.states?.[feature] ?? DRY;
  set.byState = PAINTING_ORDER.map(state => ({ state, members: all.filter(feature => drawnAs(feature) === state) }))
    .filter(({ members }) => members.length);
  set.named = all.filter(feature => set.labels[feature]);
  return set;
}

function addOverlays(overlays) {
  zones = makeSet("zone", { name: "Zones", omitted: 0 }, overlays.zones);
  const made = [zones];
  for (const layer of overlays.layers.sort((a, b) => a.counted - b.counted)) {
    made.push(makeSet(layer.kind, layer, layer.features), makeSet("wet", layer, layer.stretches));
    layer.features = layer.stretches = null;
  }
  for (const role of ["zone", "polygon", "line", "wet", "point"]) sets.push(...made.filter(set => set.role === role && set.boxes.length));
  if (overlays.area) {
    area = { paths: decode(overlays.area, [emptyBox()])[0], path: new Path2D() };
    for (const points of area.paths) trace(area.path, points);
  }
}

const shownSets = () => sets.filter(set => set.layer.toggle.checked);
const sideOf = box => Math.max(box[2] - box[0], box[3] - box[1]);
const middleOf = box => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
const isWet = state => state >= POSSIBLE && state <= SURE;
// Nothing is known of a landmark's state, so it must not look dry.
const colourOf = (set, state) => set.layer.counted ? data.states[state].colour : data.boundary;
const shared = (a, b) => a.map((edge, side) => (side < 2 ? Math.max : Math.min)(edge, b[side]));
const isBoundary = set => set.role === "zone" || set.role === "polygon" && !set.layer.counted;

function paintFeatures(pen, sight, zoom) {
  pen.lineJoin = "round";
  for (const set of shownSets()) {
    for (const group of set.byState) {
      pen.save();
      (["point", "polygon"].includes(set.role) && !isBoundary(set) ? paintPlaces : paintLines)(pen, sight, zoom, set, group);
      pen.restore();
    }
  }
}

function paintLines(pen, sight, zoom, set, group) {
  group.cells ??= inCells(group.members.map(feature => set.paths[feature]));
  const cells = group.cells.filter(cell => overlaps(cell.box, sight));
  const isNear = zoom >= LINE_CASING_FROM_ZOOM;
  const colour = colourOf(set, group.state);
  let strokes = isNear ? [["#ffffffb0", 3], [colour, 1.3]] : [[colour, 0.6]];
  if (group.state === UNOBSERVED) strokes = [[data.states[DRY].colour, isNear ? 3.4 : 1.8], [colour, isNear ? 1.8 : 0.8]];
  if (set.role === "wet") strokes = [["#fff", isNear ? 6 : 3.5], [colour, isNear ? 3.6 : 2.2]];
  if (isBoundary(set)) strokes = [["#ffffffb0", 3.2], [data.boundary, 1.6]];
  pen.lineCap = set.role === "wet" ? "round" : "butt";
  for (const [ink, width] of strokes) {
    pen.strokeStyle = ink;
    pen.lineWidth = width / zoom;
    for (const { path } of cells) pen.stroke(path);
  }
}

// A polygon too small to see is a dot, and dots that would cover each other are drawn once.
function paintPlaces(pen, sight, zoom, set, { state, members }) {
  const colour = colourOf(set, state);
  const edge = [POSSIBLE, UNOBSERVED].includes(state) ? "#222" : "#fff";
  const inSight = members.filter(feature => overlaps(set.boxes[feature], sight));
  const hasMarkers = set.role === "point" && (set.boxes.length <= MOST_MARKERS || zoom > 2 && inSight.length <= MOST_MARKERS);
  const dot = (isWet(state) ? 2.5 : 1.3) / zoom;
  const across = Math.ceil((sight[2] - sight[0]) / dot) + 1;
  const taken = new Uint8Array(across * (Math.ceil((sight[3] - sight[1]) / dot) + 1));
  pen.fillStyle = isWet(state) || !set.layer.counted ? colour : QUIET_DOTS[state];
  const shapes = inSight.filter(feature => {
    const box = set.boxes[feature];
    if (hasMarkers || sideOf(box) * zoom >= SMALLEST_SHAPE_PX) return true;
    const [x, y] = middleOf(box);
    const cell = Math.floor((y - sight[1]) / dot) * across + Math.floor((x - sight[0]) / dot);
    if (!taken[cell]) pen.fillRect(x - dot / 2, y - dot / 2, dot, dot);
    taken[cell] = 1;
  });
  pen.fillStyle = colour;
  for (const feature of shapes) {
    // The water must show through a large polygon, which is often wet only in part.
    const side = set.role === "polygon" ? sideOf(set.boxes[feature]) * zoom : 0;
    const isLarge = side > SOLID_UP_TO_PX;
    outline(pen, set, feature, (isWet(state) ? 5.5 : 4) / zoom);
    pen.globalAlpha = isLarge ? Math.max(SOLID_UP_TO_PX / side, 0.2) : 1;
    pen.fill("evenodd");
    pen.globalAlpha = 1;
    pen.strokeStyle = isLarge && state !== UNOBSERVED ? colour : edge;
    pen.lineWidth = (isLarge ? 2 : set.role === "point" ? 1.5 : 0.7) / zoom;
    pen.stroke();
  }
}

function outline(pen, set, feature, radius) {
  pen.beginPath();
  for (const points of set.paths[feature]) {
    if (set.role !== "point") trace(pen, points);
    else pen.roundRect(points[0] - radius, points[1] - radius, 2 * radius, 2 * radius, radius);
  }
}

// A halo under the chosen features, which keep their own colours.
function paintHalo(pen, zoom, { set, members }) {
  pen.lineCap = pen.lineJoin = "round";
  for (const [ink, width] of [["#000", 13], ["#00e0ff", 11]]) {
    pen.strokeStyle = ink;
    pen.lineWidth = (set.role === "zone" ? width - 5 : width) / zoom;
    for (const feature of members) {
      outline(pen, set, feature, 4 / zoom);
      pen.stroke();
    }
  }
  pen.lineCap = "butt";
}

function zonesAt(x, y) {
  return zones.labels.filter((_, zone) => holds(zones.boxes[zone], x, y) && measure(zones.paths[zone], x, y).inside);
}

// The nearest feature within reach. A wet stretch comes before its line, and both before a polygon around them.
function featureAt(x, y, reach) {
  let best = null;
  let lowest = Infinity;
  const near = [x - reach, y - reach, x + reach, y + reach];
  for (const set of shownSets().filter(set => !isBoundary(set))) {
    set.boxes.forEach((box, feature) => {
      if (!overlaps(box, near)) return;
      const paths = set.paths[feature];
      const { distance, inside } = set.role === "point"
        ? { distance: Math.min(...paths.map(point => Math.hypot(point[0] - x, point[1] - y))) }
        : measure(paths, x, y);
      const away = inside && set.role === "polygon" ? Math.min(distance, reach / 2) : distance;
      const cost = away - (["wet", "point"].includes(set.role) ? reach / 4 : 0);
      if (away <= reach && cost < lowest) [best, lowest] = [{ set, feature }, cost];
    });
  }
  return best;
}

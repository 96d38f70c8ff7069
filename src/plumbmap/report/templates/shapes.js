// The features' geometry, in pixels of the imagery. Features are numbered by their place in data.features.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const backdrop = JSON.parse(byId("backdrop").textContent);
const features = data.features;
const featureCount = features.number.length;
const CELL_PX = 512;

const emptyBox = () => [Infinity, Infinity, -Infinity, -Infinity];
const overlaps = (a, b) => a[2] >= b[0] && a[3] >= b[1] && a[0] <= b[2] && a[1] <= b[3];
const boxes = Array.from({ length: featureCount }, emptyBox);
const isDrawn = feature => boxes[feature][0] <= boxes[feature][2];

function extend(box, points) {
  for (let i = 0; i < points.length; i += 2) {
    box[0] = Math.min(box[0], points[i]);
    box[1] = Math.min(box[1], points[i + 1]);
    box[2] = Math.max(box[2], points[i]);
    box[3] = Math.max(box[3], points[i + 1]);
  }
  return box;
}

function trace(path, points) {
  path.moveTo(points[0], points[1]);
  // A point is a line of no length, which a round cap shows.
  for (let i = points.length > 2 ? 2 : 0; i < points.length; i += 2) path.lineTo(points[i], points[i + 1]);
}

// Each feature's lists of coordinates; and the same as one path for each cell of the map, so that a frame takes few calls.
function decode({ features: owners, counts, steps }) {
  const ofFeature = Array.from({ length: featureCount }, () => []);
  const cells = new Map();
  const position = [0, 0];
  let next = 0;
  owners.forEach((feature, number) => {
    const points = new Float64Array(2 * counts[number]);
    for (let i = 0; i < points.length; i++) points[i] = (position[i % 2] += steps[next++]) / data.place.steps;
    if (!points.length) return;
    ofFeature[feature].push(points);
    extend(boxes[feature], points);
    const [x, y] = ofFeature[feature][0];
    const key = `${Math.floor(x / CELL_PX)},${Math.floor(y / CELL_PX)}`;
    if (!cells.has(key)) cells.set(key, { path: new Path2D(), box: emptyBox() });
    trace(cells.get(key).path, points);
    extend(cells.get(key).box, points);
  });
  return { ofFeature, cells: [...cells.values()] };
}
const layers = Object.fromEntries(Object.entries(data.shapes).map(([name, shapes]) => [name, decode(shapes)]));

// The distance from a point to some paths, and whether they enclose it.
function measure(paths, x, y) {
  let distance = Infinity;
  let inside = false;
  for (const points of paths) {
    for (let i = 0; i + 3 < points.length; i += 2) {
      const [x0, y0, x1, y1] = points.subarray(i, i + 4);
      const along = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2) || 0;
      const share = Math.max(0, Math.min(1, along));
      distance = Math.min(distance, Math.hypot(x0 + share * (x1 - x0) - x, y0 + share * (y1 - y0) - y));
      if (y0 > y !== y1 > y && x < x0 + (y - y0) / (y1 - y0) * (x1 - x0)) inside = !inside;
    }
  }
  return { distance, inside };
}

// The nearest new line within reach; else the polygon around the point; else the nearest old line; else null.
function featureAt(x, y, reach) {
  let best = null;
  let lowest = Infinity;
  boxes.forEach((box, feature) => {
    if (!overlaps(box, [x - reach, y - reach, x + reach, y + reach])) return;
    const after = measure([...layers.seen.ofFeature[feature], ...layers.unseen.ofFeature[feature]], x, y);
    const before = measure(layers.before.ofFeature[feature], x, y);
    const inside = after.inside && features.polygon[feature];
    const cost = Math.min(
      after.distance <= reach ? after.distance + (features.polygon[feature] && !inside ? reach : 0) : Infinity,
      inside ? reach : Infinity,
      before.distance <= reach ? 2 * reach + before.distance : Infinity,
    );
    if (cost < lowest) [best, lowest] = [feature, cost];
  });
  return best;
}

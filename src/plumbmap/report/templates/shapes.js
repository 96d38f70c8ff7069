// The page's data, and paths in pixels of the imagery.
const data = JSON.parse(byId("data").textContent);
const backdrop = JSON.parse(byId("backdrop").textContent);
const CELL_PX = 512;

const emptyBox = () => [Infinity, Infinity, -Infinity, -Infinity];
const overlaps = (a, b) => a[2] >= b[0] && a[3] >= b[1] && a[0] <= b[2] && a[1] <= b[3];
const isFilled = box => box[0] <= box[2];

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

// Each feature's lists of coordinates. `boxes`, one for each feature, grow to hold them.
function decode({ features: owners, counts, steps }, boxes) {
  const ofFeature = boxes.map(() => []);
  const all = new Float64Array(steps.length);
  const position = [0, 0];
  for (let i = 0; i < all.length; i++) all[i] = (position[i % 2] += steps[i]) / data.place.steps;
  let next = 0;
  owners.forEach((feature, number) => {
    const points = all.subarray(next, next += 2 * counts[number]);
    if (!points.length) return;
    ofFeature[feature].push(points);
    extend(boxes[feature], points);
  });
  return ofFeature;
}

// Features as one path for each cell of the map, so that a frame takes few calls.
function inCells(ofFeature) {
  const cells = new Map();
  for (const paths of ofFeature) {
    for (const points of paths) {
      const key = `${Math.floor(paths[0][0] / CELL_PX)},${Math.floor(paths[0][1] / CELL_PX)}`;
      if (!cells.has(key)) cells.set(key, { path: new Path2D(), box: emptyBox() });
      trace(cells.get(key).path, points);
      extend(cells.get(key).box, points);
    }
  }
  return [...cells.values()];
}

// The distance from a point to some paths, their nearest point, and whether they enclose it.
function measure(paths, x, y) {
  let distance = Infinity;
  let nearest = null;
  let inside = false;
  for (const points of paths) {
    for (let i = 0; i + 3 < points.length; i += 2) {
      const [x0, y0, x1, y1] = [points[i], points[i + 1], points[i + 2], points[i + 3]];
      const along = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2) || 0;
      const share = Math.max(0, Math.min(1, along));
      const foot = [x0 + share * (x1 - x0), y0 + share * (y1 - y0)];
      const away = Math.hypot(foot[0] - x, foot[1] - y);
      if (away < distance) [distance, nearest] = [away, foot];
      if (y0 > y !== y1 > y && x < x0 + (y - y0) / (y1 - y0) * (x1 - x0)) inside = !inside;
    }
  }
  return { distance, nearest, inside };
}

// What the review page draws, and what a tap on it finds. Features are numbered by their place in data.features.
const features = data.features;
const featureCount = features.number.length;
const DASHES = [7, 5];
const MARKS = { accept: "#2fd184", reject: "#ff5147" };
let chosen = null;

const boxes = Array.from({ length: featureCount }, emptyBox);
const isDrawn = feature => isFilled(boxes[feature]);
const layers = Object.fromEntries(Object.entries(data.shapes).map(([name, shapes]) => {
  const ofFeature = decode(shapes, boxes);
  return [name, { ofFeature, cells: inCells(ofFeature) }];
}));

const pictures = backdrop.pictures.map(({ url, box }) => {
  const image = new Image();
  image.onload = redraw;
  image.src = url;
  return { image, box };
});
const wholeBox = (pictures.length ? pictures.map(each => each.box) : boxes.filter((_, feature) => isDrawn(feature)))
  .reduce(extend, emptyBox());

function paintMap(pen, sight, zoom) {
  for (const { image, box } of pictures) {
    if (image.complete && overlaps(box, sight)) pen.drawImage(image, box[0], box[1], box[2] - box[0], box[3] - box[1]);
  }
  paintLayers(pen, sight, zoom);
  paintMarks(pen, sight, zoom);
  if (chosen !== null) paintChosen(pen, zoom);
}

const shownLayers = () => ["band", "before", "seen", "unseen"].filter(name => byId(name).checked);

function paintLayers(pen, sight, zoom) {
  pen.globalAlpha = chosen === null ? 1 : 0.65;
  pen.lineWidth = (zoom > 0.5 ? 1.6 : 1) / zoom;
  pen.fillStyle = data.colours.band + (chosen === null ? "38" : "24");
  for (const name of shownLayers()) {
    // Bands that would hide behind their own lines are not worth drawing.
    if (name === "band" && zoom < 0.7 && data.usualBand * zoom < 1.5) continue;
    pen.strokeStyle = data.colours[name];
    pen.setLineDash(name === "unseen" && zoom > 0.3 ? DASHES.map(length => length / zoom / 1.5) : []);
    for (const { path, box } of layers[name].cells) {
      if (overlaps(box, sight)) name === "band" ? pen.fill(path) : pen.stroke(path);
    }
  }
  pen.globalAlpha = 1;
  pen.setLineDash([]);
}

// All the dark edges come first, so that after a small shift both lines still show.
function paintChosen(pen, zoom) {
  pen.lineJoin = "round";
  pen.fillStyle = data.colours.band + "30";
  for (const isEdge of [true, false]) {
    for (const name of shownLayers()) {
      const path = new Path2D();
      for (const points of layers[name].ofFeature[chosen]) trace(path, points);
      if (name === "band") {
        if (isEdge) pen.fill(path);
        continue;
      }
      pen.lineCap = name === "unseen" ? "butt" : "round";
      pen.setLineDash(name === "unseen" ? DASHES.map(length => length / zoom) : []);
      pen.strokeStyle = isEdge ? "#000" : data.colours[name];
      pen.lineWidth = (isEdge ? 5.5 : 3) / zoom;
      pen.stroke(path);
    }
  }
  pen.setLineDash([]);
}

// A dot on each decided feature: round for accepted, square for rejected.
function paintMarks(pen, sight, zoom) {
  const radius = Math.min(5, 2 + 3 * zoom) / zoom;
  for (const [word, colour] of Object.entries(MARKS)) {
    const path = new Path2D();
    decisions.forEach((decision, feature) => {
      if (decision !== word || !overlaps(boxes[feature], sight)) return;
      const points = layers.seen.ofFeature[feature][0] ?? layers.unseen.ofFeature[feature][0];
      if (!points) return;
      const first = 2 * Math.floor((points.length / 2 - 1) / 2);
      const [x, y] = [0, 1].map(axis => (points[first + axis] + points[first + 2 + axis]) / 2);
      path.roundRect(x - radius, y - radius, 2 * radius, 2 * radius, word === "accept" ? radius : 0);
    });
    pen.fillStyle = colour;
    pen.strokeStyle = "#000";
    pen.lineWidth = 1 / zoom;
    pen.fill(path);
    pen.stroke(path);
  }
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

const tapped = (x, y, reach) => choose(featureAt(x, y, reach), { frame: false });
for (const name in layers) byId(name).onchange = redraw;

// Drawing the map. A view is a centre in pixels of the imagery, and a zoom in screen pixels to one of those.
const canvas = byId("map");
const view = { x: 0, y: 0, zoom: 1 };
const MOST_ZOOM = 40;
const MOST_FRAMING_ZOOM = 8;
const DASHES = [7, 5];
const MARKS = { accept: "#2fd184", reject: "#ff5147" };
let chosen = null;
let frameAsked = false;

const pictures = backdrop.pictures.map(({ url, box }) => {
  const image = new Image();
  image.onload = redraw;
  image.src = url;
  return { image, box };
});
const wholeBox = (pictures.length ? pictures.map(each => each.box) : boxes.filter((_, feature) => isDrawn(feature)))
  .reduce(extend, emptyBox());

function framing([left, top, right, bottom], width, height, share) {
  const zoom = Math.min(share * width / (right - left), share * height / (bottom - top), MOST_FRAMING_ZOOM);
  return { x: (left + right) / 2, y: (top + bottom) / 2, zoom };
}

function paint(target, { x, y, zoom }, width, height, ratio) {
  target.width = Math.round(width * ratio);
  target.height = Math.round(height * ratio);
  const pen = target.getContext("2d");
  pen.fillStyle = target === canvas ? "#222" : "#e4e4e4";
  pen.rect(0, 0, target.width, target.height);
  pen.fill();
  pen.clip(); // Chromium prints the drawing calls, and would not stop them at the canvas's edge.
  const sight = [x - width / 2 / zoom, y - height / 2 / zoom, x + width / 2 / zoom, y + height / 2 / zoom];
  pen.setTransform(zoom * ratio, 0, 0, zoom * ratio, -sight[0] * zoom * ratio, -sight[1] * zoom * ratio);
  for (const { image, box } of pictures) {
    if (image.complete && overlaps(box, sight)) pen.drawImage(image, box[0], box[1], box[2] - box[0], box[3] - box[1]);
  }
  paintLayers(pen, sight, zoom);
  paintMarks(pen, sight, zoom);
  if (chosen !== null) paintChosen(pen, zoom);
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  paintScale(pen, zoom, height);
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

// The longest round length that fits in 120 screen pixels.
function scaleBar(zoom) {
  const most = 120 * data.place.pixel / zoom;
  const power = 10 ** Math.floor(Math.log10(most));
  const length = Number(([5, 2, 1].find(step => step * power <= most) * power).toPrecision(1));
  const label = data.unit === "m" && length >= 1000 ? `${length / 1000} km` : `${length} ${data.unit}`;
  return { label, width: length / data.place.pixel * zoom };
}

function paintScale(pen, zoom, height) {
  const { label, width } = scaleBar(zoom);
  pen.fillStyle = "#fffe";
  pen.fillRect(8, height - 38, width + 16, 30);
  pen.fillStyle = "#10233f";
  pen.fillRect(16, height - 17, width, 4);
  pen.font = "12px system-ui, sans-serif";
  pen.fillText(label, 16, height - 22);
}

function coordinates(x, y) {
  const [a, b, c, d, e, f] = backdrop.transform;
  const digits = Math.min(10, Math.max(0, Math.ceil(1 - Math.log10(Math.abs(a)))));
  const own = `${(a * x + b * y + c).toFixed(digits)}, ${(d * x + e * y + f).toFixed(digits)} (${data.place.crs})`;
  if (!data.place.fit) return own;
  const polynomial = (terms, value) => terms.reduceRight((sum, term) => sum * value + term, 0);
  const [turned, latitude] = data.place.fit.map(
    rows => polynomial(rows.map(row => polynomial(row, y / backdrop.shape[0])), x / backdrop.shape[1]));
  const longitude = turned - 360 * Math.round(turned / 360);
  const angle = (value, signs) => `${Math.abs(value).toFixed(6)}° ${signs[+(value < 0)]}`;
  const degrees = `${angle(latitude, "NS")}, ${angle(longitude, "EW")}`;
  return data.place.crs === "EPSG:4326" ? degrees : `${degrees} · ${own}`;
}

function draw() {
  frameAsked = false;
  if (canvas.clientWidth) paint(canvas, view, canvas.clientWidth, canvas.clientHeight, devicePixelRatio);
}

function redraw() {
  if (!frameAsked) requestAnimationFrame(draw);
  frameAsked = true;
}

function go(change) {
  Object.assign(view, change);
  byId("coordinates").value = coordinates(view.x, view.y);
  redraw();
}

const showWhole = () => go(framing(wholeBox, canvas.clientWidth, canvas.clientHeight, 1));
const showFeature = feature => go(framing(boxes[feature], canvas.clientWidth, canvas.clientHeight, 0.8));
const pan = (dx, dy) => go({ x: view.x - dx / view.zoom, y: view.y - dy / view.zoom });

// Zoom about the point that lies (dx, dy) screen pixels from the centre.
function zoomBy(factor, dx = 0, dy = 0) {
  const least = Math.min(view.zoom, framing(wholeBox, canvas.clientWidth, canvas.clientHeight, 0.25).zoom);
  const zoom = Math.max(least, Math.min(view.zoom * factor, MOST_ZOOM));
  const gain = 1 / view.zoom - 1 / zoom;
  go({ zoom, x: view.x + dx * gain, y: view.y + dy * gain });
}

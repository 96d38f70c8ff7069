// Drawing the map. A view is a centre in pixels of the imagery, and a zoom in screen pixels to one of those.
// Each page gives its own `wholeBox` and `paintMap(pen, sight, zoom)`.
const canvas = byId("map");
const view = { x: 0, y: 0, zoom: 1 };
const MOST_ZOOM = 40;
const MOST_FRAMING_ZOOM = 8;
const PRINTED_MAP = [720, 400, 2.5];
let frameAsked = false;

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
  paintMap(pen, sight, zoom);
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  paintScale(pen, zoom, height);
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
const showBox = box => go(framing(box, canvas.clientWidth, canvas.clientHeight, 0.8));
const pan = (dx, dy) => go({ x: view.x - dx / view.zoom, y: view.y - dy / view.zoom });

// Zoom about the point that lies (dx, dy) screen pixels from the centre.
function zoomBy(factor, dx = 0, dy = 0) {
  const least = Math.min(view.zoom, framing(wholeBox, canvas.clientWidth, canvas.clientHeight, 0.25).zoom);
  const zoom = Math.max(least, Math.min(view.zoom * factor, MOST_ZOOM));
  const gain = 1 / view.zoom - 1 / zoom;
  go({ zoom, x: view.x + dx * gain, y: view.y + dy * gain });
}

// On paper the maps have a size of their own. Each of `views` is a title and a view.
function printMaps(views) {
  byId("printed-maps").replaceChildren(...views.map(([title, printed]) => {
    const map = element("canvas", []);
    paint(map, printed, ...PRINTED_MAP);
    return element("figure", [map, element("figcaption", `${title}. Centre: ${coordinates(printed.x, printed.y)}`)]);
  }));
}

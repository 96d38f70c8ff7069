"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const canvas = document.getElementById("map"), pen = canvas.getContext("2d");
const view = { x: 0, y: 0, zoom: 1, marked: null };
let waiting = false;

// A shape is a list of paths, each of steps in tenths of a pixel. Shapes are grouped by map cell, so that a frame
// draws a few paths, and only those in sight.
function cells(shapes) {
  const found = new Map();
  for (const shape of shapes) {
    const key = (shape[0][0] >> 12) + "," + (shape[0][1] >> 12);
    if (!found.has(key)) found.set(key, { path: new Path2D(), box: [Infinity, Infinity, -Infinity, -Infinity] });
    const { path, box } = found.get(key);
    for (const steps of shape) {
      for (let i = 0, x = 0, y = 0; i < steps.length; i += 2) {
        x += steps[i] / 10;
        y += steps[i + 1] / 10;
        i ? path.lineTo(x, y) : path.moveTo(x, y);
        box[0] = Math.min(box[0], x); box[1] = Math.min(box[1], y);
        box[2] = Math.max(box[2], x); box[3] = Math.max(box[3], y);
      }
    }
  }
  return [...found.values()];
}
const layers = ["band", "before", "after"].map(name => ({ name, cells: cells(data[name]) }));
const pictures = data.pictures.map(({ url, box }) => {
  const image = new Image();
  image.onload = redraw;
  image.src = url;
  return { image, box };
});

function draw() {
  waiting = false;
  const ratio = devicePixelRatio, width = canvas.clientWidth, height = canvas.clientHeight;
  canvas.width = width * ratio;
  canvas.height = height * ratio;
  const left = view.x - width / 2 / view.zoom, top = view.y - height / 2 / view.zoom, scale = view.zoom * ratio;
  const seen = b => b[2] > left && b[3] > top && b[0] < 2 * view.x - left && b[1] < 2 * view.y - top;
  pen.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
  for (const { image, box } of pictures) {
    if (image.complete && seen(box)) pen.drawImage(image, box[0], box[1], box[2] - box[0], box[3] - box[1]);
  }
  pen.lineWidth = (view.zoom > 1 ? 1.6 : 1) / scale;
  pen.fillStyle = data.colours.after + "48";
  for (const { name, cells } of layers) {
    if (!document.getElementById(name).checked || (name === "band" && view.zoom < 0.7)) continue;
    pen.strokeStyle = data.colours[name];
    for (const { path, box } of cells) if (seen(box)) name === "band" ? pen.fill(path) : pen.stroke(path);
  }
  if (view.marked) {
    pen.strokeStyle = "#fff";
    pen.beginPath();
    pen.arc(view.marked.x, view.marked.y, 28 / view.zoom, 0, 7);
    pen.stroke();
  }
}
function redraw() {
  if (!waiting) requestAnimationFrame(draw);
  waiting = true;
}
function go(change) {
  Object.assign(view, change);
  redraw();
}
function whole() {
  const [x0, y0, x1, y1] = data.box;
  go({ x: (x0 + x1) / 2, y: (y0 + y1) / 2, zoom: Math.min(canvas.clientWidth / (x1 - x0), canvas.clientHeight / (y1 - y0)) });
}
function zoomAt(factor, dx, dy) {
  const zoom = Math.min(view.zoom * factor, 40), gain = 1 / view.zoom - 1 / zoom;
  go({ zoom, x: view.x + dx * gain, y: view.y + dy * gain });
}
function pan(dx, dy) {
  go({ x: view.x - dx / view.zoom, y: view.y - dy / view.zoom });
}

canvas.onpointerdown = event => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = event => event.buttons && pan(event.movementX, event.movementY);
canvas.addEventListener("wheel", event => {
  event.preventDefault();
  zoomAt(event.deltaY < 0 ? 1.25 : 0.8, event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2);
}, { passive: false });
canvas.onkeydown = event => {
  const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
  const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
  if (step) pan(...step);
  if (factor) zoomAt(factor, 0, 0);
  return !step && !factor;
};
for (const { name } of layers) document.getElementById(name).onchange = redraw;
for (const button of document.querySelectorAll("#review button")) {
  const place = data.places[button.dataset.place];
  button.onclick = () => go({ x: place.x, y: place.y, zoom: 4, marked: place });
}
document.getElementById("whole").onclick = whole;
onresize = redraw;
whole();

// Mouse, trackpad, touch and keys on the map. Each page gives its own `tapped(x, y, reach)`.
const ZOOM_STEP = 1.5;
const PAN_PX = 60;
const TAP_PX = 6;
const WHEEL_LINE_PX = 33;
const pointers = new Map();
let travelled = 0;

function fromCentre(event) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  return [event.clientX - left - width / 2, event.clientY - top - height / 2];
}

function onImagery(event) {
  const [dx, dy] = fromCentre(event);
  return [view.x + dx / view.zoom, view.y + dy / view.zoom];
}

// The middle of the fingers, and how far apart they are.
function grip() {
  const [first, second = first] = pointers.values();
  const spread = Math.hypot(first[0] - second[0], first[1] - second[1]);
  return { x: (first[0] + second[0]) / 2, y: (first[1] + second[1]) / 2, spread };
}

canvas.onpointerdown = event => {
  if (event.button) return;
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, fromCentre(event));
  travelled = pointers.size > 1 ? Infinity : 0;
};

canvas.onpointermove = event => {
  if (pointers.has(event.pointerId)) {
    const before = grip();
    pointers.set(event.pointerId, fromCentre(event));
    const after = grip();
    travelled += Math.hypot(after.x - before.x, after.y - before.y);
    pan(after.x - before.x, after.y - before.y);
    if (before.spread && after.spread) zoomBy(after.spread / before.spread, after.x, after.y);
  }
  if (event.pointerType === "mouse") byId("coordinates").value = coordinates(...onImagery(event));
};

canvas.onpointerup = event => {
  if (!pointers.delete(event.pointerId) || travelled > TAP_PX) return;
  tapped(...onImagery(event), (event.pointerType === "mouse" ? 8 : 18) / view.zoom);
  byId("coordinates").value = coordinates(...onImagery(event));
};
canvas.onpointercancel = event => pointers.delete(event.pointerId);

// The zoom follows the distance scrolled, so a trackpad's many small steps add up to a wheel's few. A pinch on a
// trackpad comes as a wheel with Ctrl, in smaller steps still; in Safari it comes as a gesture.
canvas.addEventListener("wheel", event => {
  event.preventDefault();
  const distance = event.deltaY * (event.deltaMode ? WHEEL_LINE_PX : 1) * (event.ctrlKey ? 4 : 1);
  zoomBy(Math.exp(-Math.max(-200, Math.min(distance, 200)) / 400), ...fromCentre(event));
}, { passive: false });

let gestureScale = 1;
for (const kind of ["gesturestart", "gesturechange"]) {
  canvas.addEventListener(kind, event => {
    event.preventDefault();
    if (kind === "gesturechange" && !pointers.size) zoomBy(event.scale / gestureScale, ...fromCentre(event));
    gestureScale = event.scale;
  });
}

byId("zoom-in").onclick = () => zoomBy(ZOOM_STEP);
byId("zoom-out").onclick = () => zoomBy(1 / ZOOM_STEP);
byId("whole").onclick = showWhole;
new ResizeObserver(redraw).observe(canvas);

// `own` are the page's keys. Enter in the search box calls `chooseFirst`.
function listenToKeys(own, chooseFirst) {
  const keys = {
    "+": () => zoomBy(ZOOM_STEP), "=": () => zoomBy(ZOOM_STEP), "-": () => zoomBy(1 / ZOOM_STEP), 0: showWhole,
    "/": () => byId("search").select(), ...own,
  };
  const arrows = { arrowleft: [PAN_PX, 0], arrowright: [-PAN_PX, 0], arrowup: [0, PAN_PX], arrowdown: [0, -PAN_PX] };
  addEventListener("keydown", event => {
    const key = event.key.toLowerCase();
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target === byId("search")) {
      if (key !== "enter") return;
      chooseFirst();
      canvas.focus();
    } else if (arrows[key] && event.target === canvas) {
      pan(...arrows[key]);
    } else if (key === "enter" && event.target === canvas) {
      tapped(view.x, view.y, 2 * TAP_PX / view.zoom);
    } else if (keys[key]) {
      keys[key](event);
    } else {
      return;
    }
    event.preventDefault();
  });
}

// Names on the map. One that would touch another is left out, until the reader zooms in.
const LABEL_PX = 12;
const LABEL_STYLES = { zone: "bold", line: "italic" };
const LONGEST_LABEL = 36;
const MOST_LABELS_TRIED = 400;
const NAMED_FROM_PX = { line: 90, polygon: 14, zone: 70, point: 0 };

// A name would hide a point or a small polygon.
const isBeside = (set, feature, zoom) => set.role === "point" || set.role === "polygon" && sideOf(set.boxes[feature]) * zoom < NAMED_FROM_PX.zone;

// Where in sight a feature's name can stand, if anywhere.
function anchor(set, feature, sight, zoom) {
  const box = set.boxes[feature];
  if (set.role === "point") return set.paths[feature][0];
  const fillsSight = holds(box, sight[0], sight[1]) && holds(box, sight[2], sight[3]);
  if (fillsSight && set.role !== "line") return null;
  const [x, y] = middleOf(shared(box, sight));
  if (isBeside(set, feature, zoom)) return [box[2], y];
  if (set.role !== "line") return measure(set.paths[feature], x, y).inside ? [x, y] : null;
  return measure(set.paths[feature], x, y).nearest;
}

function paintLabels(pen, sight, zoom) {
  const ratio = pen.getTransform().a / zoom;
  const screen = [0, 0, (sight[2] - sight[0]) * zoom, (sight[3] - sight[1]) * zoom];
  const taken = [[0, 0, 52, 140], [0, screen[3] - 40, 150, screen[3]]]; // the zoom buttons and the scale
  const mark = marked && mapped(onto, [...marked, ...marked]).map((edge, side) => (edge - sight[side % 2]) * zoom);
  const lineNames = new Set();
  pen.save();
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  pen.strokeStyle = "#ffffffe6";
  pen.lineWidth = 3.5;
  pen.textBaseline = "top";
  for (const role of ["zone", "point", "line", "polygon"]) {
    for (const set of shownSets().filter(set => set.role === role)) {
      set.byNeed ??= [...set.named].sort((a, b) => (set.ranks[a] || 1e9) - (set.ranks[b] || 1e9));
      const large = set.byNeed.filter(feature => overlaps(set.boxes[feature], sight) && sideOf(set.boxes[feature]) * zoom >= NAMED_FROM_PX[role]);
      pen.font = `${LABEL_STYLES[role] ?? ""} ${LABEL_PX}px system-ui, sans-serif`;
      pen.fillStyle = isBoundary(set) ? data.boundary : "#111";
      for (const feature of large.slice(0, MOST_LABELS_TRIED)) {
        const name = set.labels[feature];
        const place = !(role === "line" && lineNames.has(name)) && anchor(set, feature, sight, zoom);
        if (!place) continue;
        const text = name.length > LONGEST_LABEL ? `${name.slice(0, LONGEST_LABEL)}…` : name;
        const width = pen.measureText(text).width;
        const left = (place[0] - sight[0]) * zoom + (isBeside(set, feature, zoom) ? 9 : -width / 2);
        const top = (place[1] - sight[1]) * zoom + (role === "line" ? 5 : -LABEL_PX / 2);
        const box = [left - 12, top - 8, left + width + 12, top + LABEL_PX + 8];
        const fits = holds(screen, left, top) && holds(screen, left + width, top + LABEL_PX);
        const hidesMark = mark && !isBeside(set, feature, zoom) && overlaps(mark, box);
        if (!fits || hidesMark || taken.some(other => overlaps(other, box))) continue;
        taken.push(box);
        if (role === "line") lineNames.add(name);
        pen.strokeText(text, left, top);
        pen.fillText(text, left, top);
      }
    }
  }
  pen.restore();
}

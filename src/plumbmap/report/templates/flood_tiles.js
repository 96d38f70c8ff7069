// The images and the classes. Their tiles lie on the scene's own pixels, which `onto` takes to the viewer's.
const onto = new DOMMatrix([0, 2, 1, 3, 4, 5].map(place => backdrop.scene.onto[place]));
const sceneBox = [0, 0, backdrop.scene.shape[1], backdrop.scene.shape[0]];
const MOST_TILES_IN_SIGHT = 40;
const MOST_TILES_HELD = 100;
const BLOCKY_FROM = 6;
const VEIL = "#ffffff8c";
const HATCH_PX = 8;

function mapped(matrix, [left, top, right, bottom]) {
  const corners = [[left, top], [right, top], [left, bottom], [right, bottom]].map(([x, y]) => matrix.transformPoint({ x, y }));
  return extend(emptyBox(), corners.flatMap(({ x, y }) => [x, y]));
}
const holds = ([left, top, right, bottom], x, y) => x >= left && x < right && y >= top && y < bottom;
const wholeBox = mapped(onto, sceneBox);

async function inflated(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length).map((_, place) => letters.charCodeAt(place));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

// Tiles are unpacked when they are first needed, and the oldest are let go, so a phone holds a scene of any size.
const held = new Map();
function unpacked(tile) {
  const entry = held.get(tile) ?? {};
  entry.ready ??= (tile.url ? Object.assign(entry.image = new Image(), { src: tile.url }).decode() : inflated(tile.bytes))
    .then(buffer => {
      entry.values = buffer && new Uint8Array(buffer);
      entry.isReady = true;
      redraw();
    });
  held.delete(tile);
  held.set(tile, entry);
  if (held.size > MOST_TILES_HELD) held.delete([...held.keys()].find(each => !coarse.includes(each)));
  return entry;
}

// What the whole map needs is always at hand, since printing does not wait.
const classes = backdrop.classes;
const coarse = [...backdrop.dates.map(([whole]) => whole), ...classes.overview ? [classes.overview] : classes.tiles];
const classTiles = new Map(classes.tiles.map(tile => [`${tile.box[0]},${tile.box[1]}`, tile]));
const classTileAt = (col, row) => classTiles.get([col, row].map(place => place - place % classes.side).join());

// A pixel's entry of data.classes, and whether it is the pixel's own or the overview's.
async function classAt(col, row) {
  const tile = classTileAt(col, row) ?? classes.overview;
  const entry = unpacked(tile);
  await entry.ready;
  const [left, top, right, bottom] = tile.box;
  const [height, width] = tile.shape;
  const place = Math.floor((row - top) * height / (bottom - top)) * width + Math.floor((col - left) * width / (right - left));
  return { ...data.classes[entry.values[place]], isExact: tile !== classes.overview };
}

const packed = colour => colour ? new Uint32Array(Uint8Array.of(...[1, 3, 5].map(i => parseInt(colour.substr(i, 2), 16)), 255).buffer)[0] : 0;
const INKS = {
  extents: data.classes.map(each => packed(each.colour)),
  confidence: data.classes.map(each => packed((each.confidence ?? each).colour)),
  unseen: data.classes.map(each => packed(each.unseen && "#000000")),
};

// A tile's classes as a canvas, or null where the style leaves all of it clear.
function inked(tile, entry, style) {
  if (entry[style] !== undefined) return entry[style];
  const [height, width] = tile.shape;
  const inks = Uint32Array.from(INKS[style]);
  const pixels = new Uint32Array(entry.values.length);
  let any = 0;
  for (let i = 0; i < pixels.length; i++) any |= pixels[i] = inks[entry.values[i]];
  const picture = any ? element("canvas", [], { width, height }) : null;
  picture?.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), width), 0, 0);
  if (style !== "unseen") entry.extents = entry.confidence = undefined;
  return entry[style] = picture;
}

// Upright tiles end on whole device pixels, or a hairline would show between neighbours.
function drawTile(pen, matrix, picture, box, part = [0, 0, picture.width, picture.height]) {
  const [width, height] = part.slice(2);
  const start = matrix.transformPoint({ x: box[0], y: box[1] });
  const end = matrix.transformPoint({ x: box[2], y: box[3] });
  const [left, top, right, bottom] = [start.x, start.y, end.x, end.y].map(Math.round);
  if (matrix.b || matrix.c) pen.setTransform(matrix.translate(box[0], box[1]).scale((box[2] - box[0]) / width, (box[3] - box[1]) / height));
  else pen.setTransform((right - left) / width, 0, 0, (bottom - top) / height, left, top);
  pen.drawImage(picture, ...part, 0, 0, width, height);
}

const magnification = matrix => Math.sqrt(Math.abs(matrix.a * matrix.d - matrix.b * matrix.c));

function paintImage(pen, matrix, sight, [whole, ...closeUps]) {
  const inSight = closeUps.filter(tile => overlaps(tile.box, sight));
  const isNear = magnification(matrix) * whole.shrink > 1 && inSight.length <= MOST_TILES_IN_SIGHT / 2;
  for (const tile of [whole, ...isNear ? inSight : []]) {
    const { image, isReady } = unpacked(tile);
    pen.imageSmoothingEnabled = tile.shrink > 1 || magnification(matrix) < BLOCKY_FROM;
    if (isReady) drawTile(pen, matrix, image, tile.box);
  }
}

// Pairs of a canvas and where to draw it. The overview stands in for tiles that are too many, too small or not ready.
function classPictures(matrix, sight, style) {
  const { side, overview } = classes;
  const step = overview && overview.box[2] / overview.shape[1];
  const cells = [];
  for (let row = Math.max(Math.floor(sight[1] / side), 0) * side; row < Math.min(sight[3], sceneBox[3]); row += side) {
    for (let col = Math.max(Math.floor(sight[0] / side), 0) * side; col < Math.min(sight[2], sceneBox[2]); col += side) {
      cells.push([col, row, Math.min(col + side, sceneBox[2]), Math.min(row + side, sceneBox[3])]);
    }
  }
  const pictureOf = tile => tile && unpacked(tile).isReady ? inked(tile, held.get(tile), style) : undefined;
  const isPlain = overview && overview.shape.join() === "1,1";
  const isFar = overview && (cells.length > MOST_TILES_IN_SIGHT || !isPlain && magnification(matrix) * step <= 1);
  const pictures = isFar ? [[pictureOf(overview), overview.box]] : cells.map(box => {
    const own = pictureOf(classTileAt(box[0], box[1]));
    const part = isPlain ? undefined : [box[0], box[1], box[2] - box[0], box[3] - box[1]].map(length => length / step);
    return own === undefined ? [pictureOf(overview), box, part] : [own, box];
  });
  return pictures.filter(([picture]) => picture);
}

function paintClasses(pen, matrix, sight, style) {
  for (const [picture, box, part] of classPictures(matrix, sight, style)) {
    pen.imageSmoothingEnabled = magnification(matrix) * (box[2] - box[0]) < picture.width && !part;
    drawTile(pen, matrix, picture, box, part);
  }
}

// Ground that was not observed is hatched, in lines that keep their spacing at every zoom.
const stencil = element("canvas", []);
function paintUnseen(pen, matrix, sight, ratio, isVeiled) {
  if (!classPictures(matrix, sight, "unseen").length) return;
  const { width, height } = pen.canvas;
  const cutter = Object.assign(stencil, { width, height }).getContext("2d");
  paintClasses(cutter, matrix, sight, "unseen");
  const side = Math.round(HATCH_PX * ratio);
  const lines = element("canvas", [], { width: side, height: side }).getContext("2d");
  lines.fillStyle = isVeiled ? "#ffffffb0" : "#ffffff30";
  lines.fillRect(0, 0, side, side);
  lines.fillStyle = "#464646";
  for (let x = 0; x < side; x++) for (const y of [-x - 1, side - x - 1]) lines.fillRect(x, y, 1, Math.ceil(1.2 * ratio));
  cutter.resetTransform();
  cutter.globalCompositeOperation = "source-in";
  cutter.fillStyle = cutter.createPattern(lines.canvas, "repeat");
  cutter.fillRect(0, 0, width, height);
  pen.resetTransform();
  pen.drawImage(stencil, 0, 0);
}

// One date's image; and with a style, the classes over it. The image is then pale, so that dark ground is not taken for water.
function paintScene(pen, viewSight, zoom, date, style) {
  const ratio = pen.getTransform().a / zoom;
  const matrix = pen.getTransform().multiply(onto);
  const sight = mapped(onto.inverse(), viewSight);
  pen.save();
  pen.setTransform(matrix);
  pen.beginPath();
  pen.rect(...sceneBox);
  pen.clip();
  pen.imageSmoothingQuality = "medium";
  paintImage(pen, matrix, sight, backdrop.dates[date]);
  if (style) {
    pen.resetTransform();
    pen.fillStyle = VEIL;
    pen.fillRect(0, 0, pen.canvas.width, pen.canvas.height);
    paintClasses(pen, matrix, sight, style);
  }
  if (!date) paintUnseen(pen, matrix, sight, ratio, Boolean(style));
  pen.restore();
}

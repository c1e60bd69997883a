// What part of the picture is in view: following a step, panning, pinching and the overview.

const byId = (id) => document.getElementById(id);
const LEGIBLE = 14.3 / 13; // pixels per point, at which a box's text is 14 pixels or more
const [SMALLEST, CLOSEST] = [0.8, 1.3];
const MARGIN = 8;
const GAP = 56; // between boxes that were brought together, for an arrow and its label
let svg, graph, places, whole; // the picture, the group that holds it, each box's place, and all of them
let camera = { x: 0, y: 0, scale: 1 };

function drawn(tag, attributes, parent) {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

const rectangle = ({ x, y, width, height }) => ({ x, y, width, height });
const centre = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });
const pane = () => byId("picture").getBoundingClientRect();

function around(boxes) {
  const x = Math.min(...boxes.map((box) => box.x));
  const y = Math.min(...boxes.map((box) => box.y));
  const right = Math.max(...boxes.map((box) => box.x + box.width));
  const bottom = Math.max(...boxes.map((box) => box.y + box.height));
  return { x, y, width: right - x, height: bottom - y };
}

function scaleFor(box) {
  const { width, height } = pane();
  return Math.max(Math.min((width - 2 * MARGIN) / box.width, (height - 2 * MARGIN) / box.height), 0.001);
}

function mount(template) {
  byId("picture").replaceChildren(template.content.cloneNode(true));
  svg = byId("picture").querySelector("svg");
  graph = svg.querySelector(".graph");
  graph.removeAttribute("transform");
  for (const tooltip of svg.querySelectorAll("title")) tooltip.remove();
  for (const node of svg.querySelectorAll(".node")) {
    let ink = null; // a heat map has that of the word before it, and the frame has none
    for (const part of node.children) {
      ink = part.tagName === "text" ? part.getAttribute("fill") : ink;
      if (ink) part.dataset.ink = ink;
    }
  }
  measure();
}

function measure() {
  places = new Map([...svg.querySelectorAll(".node")].map((node) => [node.id, rectangle(node.getBBox())]));
  whole = rectangle(graph.getBBox());
  const overview = byId("overview");
  overview.replaceChildren();
  overview.setAttribute("viewBox", Object.values(whole).join(" "));
  for (const edge of svg.querySelectorAll(".edge")) {
    const [a, b] = edge.id.split("-").map((id) => places.has(id) && centre(places.get(id)));
    if (a && b) drawn("line", { x1: a.x, y1: a.y, x2: b.x, y2: b.y }, overview);
  }
  for (const [id, box] of places) drawn("rect", { ...box, "data-box": id }, overview);
  drawn("rect", { id: "window" }, overview);
}

function look(change) {
  camera = { ...camera, ...change };
  const width = pane().width / camera.scale;
  const height = pane().height / camera.scale;
  const view = { x: camera.x - width / 2, y: camera.y - height / 2, width, height };
  svg.setAttribute("viewBox", Object.values(view).join(" "));
  for (const [name, value] of Object.entries(view)) byId("window").setAttribute(name, value);
}

const fit = () => look({ ...centre(whole), scale: Math.min(scaleFor(whole), CLOSEST) });

// Where `others` would stand: in a column beside `anchor` or a row above it, or on both its sides.
function beside(anchor, others, sides, isAcross, isBefore) {
  const [along, depth, across, breadth] = isAcross ? ["x", "width", "y", "height"] : ["y", "height", "x", "width"];
  const moved = new Map();
  const count = Math.ceil(others.length / sides);
  for (let side = 0; side < sides; side++) {
    const ids = others.slice(side * count, (side + 1) * count);
    let at = centre(anchor)[across] - ids.reduce((sum, id) => sum + places.get(id)[breadth] + 8, -8) / 2;
    for (const id of ids) {
      const box = places.get(id);
      const start = isBefore === (side === 0) ? anchor[along] - GAP - box[depth] : anchor[along] + anchor[depth] + GAP;
      moved.set(id, { ...box, [along]: start, [across]: at });
      at += box[breadth] + 8;
    }
  }
  return moved;
}

// Shows a box and its neighbours legibly. If they are too far off it brings them near, and says where.
// That suits a star of edges around the box, and is the last resort for a chain.
function follow(id, others, isStar) {
  const anchor = places.get(id);
  const boundsWith = (moved) => around([anchor, ...others.map((other) => moved.get(other) ?? places.get(other))]);
  const isBefore = !others.length || places.get(others[0]).x < anchor.x;
  const ways = [new Map()];
  for (const sides of [1, 2]) for (const isAcross of [true, false]) ways.push(beside(anchor, others, sides, isAcross, isBefore));
  const scales = ways.map((way) => scaleFor(boundsWith(way)));
  const best = scales.findIndex((scale) => scale >= Math.min(isStar ? LEGIBLE : SMALLEST, Math.max(...scales)));
  for (const [other, now] of ways[best]) {
    const home = places.get(other);
    byId(other).setAttribute("transform", `translate(${now.x - home.x} ${now.y - home.y})`);
  }
  for (const node of svg.querySelectorAll(".node")) node.classList.toggle("near", node.id === id || others.includes(node.id));
  graph.classList.toggle("gathered", best > 0);
  if (scaleFor(whole) >= LEGIBLE) fit();
  else look({ ...centre(boundsWith(ways[best])), scale: Math.max(Math.min(scales[best], 1.2), SMALLEST) });
  return ways[best];
}

function release() {
  graph.classList.remove("gathered");
  for (const node of svg.querySelectorAll(".node")) node.removeAttribute("transform");
}

function zoom(factor, point) {
  const scale = Math.max(Math.min(scaleFor(whole), 1) / 3, Math.min(camera.scale * factor, 4));
  const kept = 1 / camera.scale - 1 / scale;
  const middle = centre(pane());
  look({ scale, x: camera.x + (point.x - middle.x) * kept, y: camera.y + (point.y - middle.y) * kept });
}

// One finger pans, two pinch, and a touch that hardly moves is a tap.
function listenToPointers(tap) {
  const picture = byId("picture");
  const fingers = new Map();
  let travelled = 0;
  let pressed = null;
  const spread = () => {
    const [a, b = a] = fingers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, distance: Math.hypot(a.x - b.x, a.y - b.y) };
  };
  picture.onpointerdown = (event) => {
    travelled = fingers.size ? Infinity : 0;
    pressed = event.target.closest(".node");
    fingers.set(event.pointerId, { x: event.clientX, y: event.clientY });
    picture.setPointerCapture(event.pointerId);
  };
  picture.onpointermove = (event) => {
    if (!fingers.has(event.pointerId)) return;
    const before = spread();
    fingers.set(event.pointerId, { x: event.clientX, y: event.clientY });
    const now = spread();
    travelled += Math.hypot(now.x - before.x, now.y - before.y);
    look({ x: camera.x - (now.x - before.x) / camera.scale, y: camera.y - (now.y - before.y) / camera.scale });
    if (before.distance) zoom(now.distance / before.distance, now);
  };
  picture.onpointerup = picture.onpointercancel = (event) => fingers.delete(event.pointerId);
  picture.onclick = (event) => {
    if (travelled < 12) tap((event.target.closest(".node") ?? pressed)?.id);
    [travelled, pressed] = [0, null];
  };
  picture.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), { x: event.clientX, y: event.clientY });
  }, { passive: false });
  byId("zoom-in").onclick = () => zoom(1.4, centre(pane()));
  byId("zoom-out").onclick = () => zoom(1 / 1.4, centre(pane()));
}

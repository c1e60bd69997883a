// Stepping through the frames of a view, and keeping the place in the URL.

const content = JSON.parse(byId("content").textContent);
const templates = document.querySelectorAll("template");
const TIES = "①②③④⑤⑥";
let view = null;
let current = 0;
const framesInView = () => content.views[view].frames;

// The point at which a line from the centre of `box` towards `point` leaves it.
function border(box, point) {
  const from = centre(box);
  const share = Math.min(box.width / 2 / Math.abs(point.x - from.x), box.height / 2 / Math.abs(point.y - from.y));
  return { x: from.x + (point.x - from.x) * share, y: from.y + (point.y - from.y) * share };
}

// The point of `box` that is nearest to `point`, but for its corners.
function facing(box, point) {
  const within = (value, start, length) => Math.max(start, Math.min(value, start + length));
  const inner = { x: within(point.x, box.x + 12, box.width - 24), y: within(point.y, box.y + 12, box.height - 24) };
  return border(box, inner.x === centre(box).x && inner.y === centre(box).y ? point : inner);
}

// Points from the giver to the receiver, along their edge unless one of them was moved.
function route(giver, receiver, moved) {
  const [along, against] = [byId(`${giver}-${receiver}`), byId(`${receiver}-${giver}`)];
  const edge = along ?? against;
  const [from, to] = [giver, receiver].map((id) => moved.get(id) ?? places.get(id));
  if (!edge || moved.size) return [facing(from, centre(to)), facing(to, centre(from))];
  const path = edge.querySelector("path");
  const points = Array.from({ length: 21 }, (_, i) => path.getPointAtLength((path.getTotalLength() * i) / 20));
  // Graphviz ends the line where its arrowhead begins.
  const tip = edge.querySelector("polygon").points[1];
  const distance = (point) => Math.hypot(point.x - tip.x, point.y - tip.y);
  if (distance(points[0]) < distance(points[20])) points.unshift(tip);
  else points.push(tip);
  edge.classList.add("replaced");
  return along ? points : points.reverse();
}

function drawFlow(points, label) {
  const flow = drawn("g", { class: "flow" }, graph);
  const path = drawn("path", { d: `M${points.map(({ x, y }) => `${x},${y}`).join("L")}` }, flow);
  const length = path.getTotalLength();
  const [middle, base, tip] = [length / 2, length - 12, length].map((at) => path.getPointAtLength(at));
  const [dx, dy] = [(tip.y - base.y) / 1.8, (base.x - tip.x) / 1.8];
  drawn("polygon", { points: `${tip.x},${tip.y} ${base.x + dx},${base.y + dy} ${base.x - dx},${base.y - dy}` }, flow);
  const isUpright = Math.abs(dx) > Math.abs(dy);
  drawn("text", { x: middle.x + 8 * isUpright, y: middle.y + (isUpright ? 5 : -8), "text-anchor": isUpright ? "start" : "middle" }, flow).textContent = label;
  return flow;
}

// An arrow for each edge, tied to its lines by a colour and a number.
function drawFlows(frame, moved) {
  const paragraphs = byId("lines").querySelectorAll(":scope > p");
  frame.edges.forEach(([giver, receiver], i) => {
    const lines = frame.lines.filter((line) => line.from === giver && line.to === receiver);
    const tie = frame.edges.length > 1 && lines.length ? TIES[i] : "";
    const mark = frame.phase === "mistake" ? "✗" : "";
    const flow = drawFlow(route(giver, receiver, moved), mark || `${tie} ${lines.length === 1 ? lines[0].flow : ""}`);
    const tied = [flow, ...lines.map((line) => paragraphs[frame.lines.indexOf(line)])];
    for (const element of tied) {
      Object.assign(element.dataset, { edge: `${giver} ${receiver}` }, tie && { tie });
      element.style.setProperty("--tie", mark ? "var(--mistake)" : `var(--tie-${i % 4})`);
      element.onpointerenter = element.onpointerleave = (event) =>
        tied.forEach((each) => each.classList.toggle("pointed", event.type === "pointerenter"));
    }
  });
}

function clearFlows() {
  for (const flow of svg.querySelectorAll(".flow")) flow.remove();
  for (const edge of svg.querySelectorAll(".replaced")) edge.classList.remove("replaced");
  release();
}

function paint(lit, isUncomputed, hasGradient) {
  const isForward = framesInView()[current].phase === "forward";
  for (const node of svg.querySelectorAll(".node")) {
    const mark = byId("overview").querySelector(`[data-box="${node.id}"]`);
    for (const element of [node, mark]) element.classList.toggle("lit", lit.includes(node.id));
    node.classList.toggle("no-value", isUncomputed(node.id));
    node.classList.toggle("no-gradient", !hasGradient(node.id));
    mark.classList.toggle("done", isForward ? !isUncomputed(node.id) : hasGradient(node.id));
  }
}

function show(index, wanted = view) {
  if (wanted !== view) mount(templates[(view = wanted)]);
  const all = framesInView();
  current = Math.max(0, Math.min(index, all.length - 1));
  const frame = all[current];
  const uncomputed = new Set(all.slice(current + 1).filter((later) => later.phase === "forward").map((later) => later.box));
  const withGradient = new Set(all.slice(0, current + 1).flatMap((done) => done.shows));
  paint([frame.box], (id) => uncomputed.has(id), (id) => withGradient.has(id) || frame.phase === "mistake");
  byId("phase").textContent = byId("phase").className = frame.phase;
  byId("title").textContent = frame.title;
  byId("lines").replaceChildren();
  for (const line of frame.lines) made("p", line.text, byId("lines"), line.is_code ? "code" : "");
  if (frame.finding) writeComparison(byId("lines"), content.findings[frame.finding]);
  byId("counter").textContent = `${current + 1} / ${all.length}`;
  Object.assign(byId("position"), { max: all.length - 1, value: current });
  byId("previous").disabled = current === 0;
  byId("next").disabled = current === all.length - 1;
  byId("unfold").textContent = view ? "Fold" : "Unfold";
  byId("sheet").hidden = true;
  byId("story").scrollTo(0, 0);
  aim();
  try {
    history.replaceState(null, "", `#step=${current + 1}${view ? "&unfolded" : ""}`);
  } catch {
    // A notebook's frame has no URL of its own.
  }
}

function aim() {
  const frame = framesInView()[current];
  clearFlows();
  if (!frame?.box) return fit();
  const others = [...new Set(frame.edges.flat())].filter((id) => id !== frame.box);
  drawFlows(frame, follow(frame.box, others, frame.edges.every((ends) => ends.includes(frame.box))));
}

// The whole graph with every box in its own place, and the step's arrows on it.
function survey() {
  clearFlows();
  if (framesInView().length) drawFlows(framesInView()[current], new Map());
}

const boxOf = (key, inView) => Object.entries(content.views[inView].boxes).find(([, keys]) => keys.includes(key))?.[0];

// The same place in the other view, or the nearest earlier one that it has.
function switchView(wanted) {
  const [own, others] = [content.views[view], content.views[wanted].frames];
  for (const frame of own.frames.slice(0, current + 1).reverse()) {
    const box = frame.box && boxOf(own.boxes[frame.box][0], wanted);
    const index = others.findIndex((other) => other.phase === frame.phase && other.box === box);
    if (index >= 0) return show(index, wanted);
  }
}

function pointAt(keys) {
  const boxes = keys.map((key) => boxOf(key, view)).filter(Boolean);
  const bounds = around(boxes.map((box) => places.get(box)));
  const scale = Math.min(scaleFor(bounds), 1.2);
  clearFlows();
  paint(boxes, () => false, () => true);
  look(scale >= 0.6 ? { ...centre(bounds), scale } : { ...centre(places.get(boxes[0])), scale: LEGIBLE });
}

function openBox(id) {
  const keys = content.views[view].boxes[id];
  if (!keys?.length) return void (byId("sheet").hidden = true);
  const fold = content.views[view].folds[id];
  if (fold && content.views[1]) {
    switchView(1);
    pointAt(keys);
  }
  writeSheet(keys.map((key) => content.nodes[key]), fold, (node) => pointAt([content.nodes.indexOf(node)]));
}

function showFromUrl() {
  const place = new URLSearchParams(location.hash.slice(1));
  const wanted = place.has("unfolded") && content.views[1] ? 1 : 0;
  const mistake = content.views[wanted].frames.findIndex((frame) => frame.phase === "mistake");
  show(place.has("step") ? parseInt(place.get("step")) - 1 || 0 : mistake, wanted);
}

listenToPointers(openBox);
byId("fit").onclick = () => {
  survey();
  fit();
};
byId("overview").onclick = (event) => {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("overview").getScreenCTM().inverse());
  survey();
  look({ x, y });
};
if (content.views[0].frames.length) {
  byId("previous").onclick = () => show(current - 1);
  byId("next").onclick = () => show(current + 1);
  byId("position").oninput = (event) => show(Number(event.target.value));
  byId("close").onclick = () => show(current);
  byId("unfold").hidden = !content.views[1];
  byId("unfold").onclick = () => switchView(1 - view);
  document.onkeydown = (event) => {
    const target = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity, Escape: current }[event.key];
    if (target === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(target);
  };
  window.onhashchange = showFromUrl;
  showFromUrl();
} else {
  document.body.classList.add("still");
  mount(templates[(view = 0)]);
}
new ResizeObserver(() => {
  if (whole.width) return aim();
  measure(); // a frame that was hidden had nothing to measure
  framesInView().length ? show(current) : fit();
}).observe(byId("picture"));

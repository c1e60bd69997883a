"use strict";
const byId = (id) => document.getElementById(id);
const steps = JSON.parse(byId("frames").textContent);
const svg = document.querySelector("#picture svg");
const view = svg.viewBox.baseVal;
const whole = { x: view.x, y: view.y, width: view.width, height: view.height };
let current = 0;

// Stepping

function show(index) {
  current = Math.max(0, Math.min(index, steps.length - 1));
  const step = steps[current];
  const toCome = steps.slice(current + 1).filter((later) => later.phase === "forward");
  const uncomputed = new Set(toCome.map((later) => later.box));
  const withGradient = new Set(steps.slice(0, current + 1).flatMap((done) => done.shows));
  for (const node of svg.querySelectorAll(".node")) {
    node.classList.toggle("no-value", uncomputed.has(node.id));
    node.classList.toggle("no-gradient", !withGradient.has(node.id));
    node.classList.toggle("lit", node.id === step.box);
  }
  for (const edge of svg.querySelectorAll(".edge")) {
    edge.classList.toggle("lit", step.edges.includes(edge.id));
  }
  byId("phase").textContent = byId("phase").className = step.phase;
  byId("title").textContent = step.title;
  byId("lines").textContent = step.lines.join("\n");
  byId("counter").textContent = `${current + 1} / ${steps.length}`;
  byId("position").value = current;
  byId("previous").disabled = current === 0;
  byId("next").disabled = current === steps.length - 1;
  if (step.box) bringIntoView(byId(step.box));
}

byId("previous").onclick = () => show(current - 1);
byId("next").onclick = () => show(current + 1);
byId("position").oninput = (event) => show(Number(event.target.value));
document.onkeydown = (event) => {
  const target = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity }[event.key];
  if (target === undefined || !steps.length || event.altKey || event.metaKey) return;
  event.preventDefault();
  show(target);
};

// Panning and zooming

const inPicture = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
const middle = () => ({ x: view.x + view.width / 2, y: view.y + view.height / 2 });

function zoom(factor, about) {
  const width = Math.max(whole.width / 40, Math.min(view.width / factor, whole.width * 4));
  const ratio = width / view.width;
  view.x = about.x - (about.x - view.x) * ratio;
  view.y = about.y - (about.y - view.y) * ratio;
  view.width = width;
  view.height *= ratio;
}

function bringIntoView(node) {
  const box = node.getBoundingClientRect();
  const pane = svg.getBoundingClientRect();
  if (box.left >= pane.left && box.right <= pane.right && box.top >= pane.top && box.bottom <= pane.bottom) return;
  const centre = inPicture(box.left + box.width / 2, box.top + box.height / 2);
  view.x = centre.x - view.width / 2;
  view.y = centre.y - view.height / 2;
}

let grabbed = null;
svg.onpointerdown = (event) => {
  grabbed = inPicture(event.clientX, event.clientY);
  svg.setPointerCapture(event.pointerId);
};
svg.onpointermove = (event) => {
  if (!grabbed) return;
  const now = inPicture(event.clientX, event.clientY);
  view.x += grabbed.x - now.x;
  view.y += grabbed.y - now.y;
};
svg.onpointerup = svg.onpointercancel = () => { grabbed = null; };
svg.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), inPicture(event.clientX, event.clientY));
}, { passive: false });
byId("zoom-in").onclick = () => zoom(1.4, middle());
byId("zoom-out").onclick = () => zoom(1 / 1.4, middle());
byId("fit").onclick = () => Object.assign(view, whole);

for (const tooltip of svg.querySelectorAll("title")) tooltip.remove();
byId("position").max = steps.length - 1;
if (steps.length) show(0);
else document.body.classList.add("still");

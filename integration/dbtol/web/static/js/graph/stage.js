// A graph on the page. Nodes that are large enough to read are elements; the painter has the rest.
// Its element sends `choose` and `menu`, with the node as the detail, and `move`.

import { Camera } from "./camera.js";
import { Graph } from "./graph.js";
import { Painter } from "./painter.js";

const MOST_ELEMENTS = 260;
const READABLE_SCALE = 0.8;
const LEGIBLE_SCALE = 0.6;
const PAN_PIXELS = 120;
const ZOOMS = { in: 1.4, out: 1 / 1.4 };
const ZOOM_KEYS = { "+": "in", "=": "in", "-": "out", 0: "fit" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Stage {
  graph = null;
  /** The node that has the ring, or -1. */
  current = -1;
  #lineage = null;
  #lit = new Set();
  #elements = new Map();
  #frame = 0;
  #listening = new AbortController();

  constructor(element, { inScrollingPage = false } = {}) {
    this.element = element;
    this.surface = element.querySelector(".surface");
    this.layer = element.querySelector(".boxes");
    this.painter = new Painter(element.querySelector("canvas"));
    this.camera = new Camera(this.surface, () => this.#moved(), inScrollingPage);
    this.#listen();
  }

  show(drawing) {
    this.graph = new Graph(drawing);
    this.painter.reset(this.graph);
    this.layer.replaceChildren();
    this.#elements.clear();
    this.element.querySelector(".legend").replaceChildren(...drawing.legend.map(legendItem));
    this.element.querySelector(".packed").hidden = Boolean(drawing.routes);
    this.mark(-1);
  }

  close() {
    this.#listening.abort();
    this.sizes.disconnect();
  }

  zoom(way) {
    if (way !== "fit") this.camera.zoom(ZOOMS[way]);
    else if (this.graph?.boxes.length) this.camera.fit(this.graph.bounds);
  }

  /** Fits the graph, unless the ringed node could then not be read. */
  open() {
    this.zoom("fit");
    if (this.current < 0 || this.camera.scale >= LEGIBLE_SCALE) return;
    const { camera, graph } = this;
    const { left, right } = graph.boundsOf(this.current);
    // Around the node, but with no more empty space than it takes.
    const inside = (at, least, most, size) => {
      const half = size / 2 / READABLE_SCALE - 40;
      return most - least < 2 * half ? (least + most) / 2 : Math.max(least + half, Math.min(most - half, at));
    };
    const x = inside((left + right) / 2, graph.bounds.left, graph.bounds.right, camera.width);
    camera.moveTo(x, inside(graph.y[this.current], graph.bounds.top, graph.bounds.bottom, camera.height), READABLE_SCALE);
  }

  /** Rings a node. With `stress`, what is not in its lineage fades. */
  mark(node, stress = true) {
    const { graph } = this;
    this.current = node;
    this.#lineage = node >= 0 && stress ? graph.lineageOf(node) : null;
    const own = this.#lineage && !graph.routes && [...graph.edgesIn[node], ...graph.edgesOut[node]];
    this.#lit = new Set(own || this.#lineage?.edges);
    for (const [each, element] of this.#elements) this.#dress(each, element);
    const box = graph.boxes[node];
    this.element.querySelector("[aria-live]").textContent = box ? describe(box) : "";
    this.#redraw();
  }

  /** Moves the camera only if the node is out of sight, or smaller than `scale`. */
  reveal(node, scale = READABLE_SCALE) {
    const [box, sight] = [this.graph.boundsOf(node), this.camera.sight];
    const inSight = box.left >= sight.left && box.right <= sight.right && box.top >= sight.top && box.bottom <= sight.bottom;
    if (inSight && this.camera.scale >= scale) return;
    this.camera.moveTo((box.left + box.right) / 2, this.graph.y[node], Math.max(this.camera.scale, scale));
  }

  #listen() {
    const { surface } = this;
    const { signal } = this.#listening;
    surface.addEventListener("click", (event) => this.camera.dragged || this.#send("choose", this.#nodeAt(event)));
    surface.addEventListener("contextmenu", (event) => this.#menu(event));
    surface.addEventListener("keydown", (event) => this.#key(event));
    surface.addEventListener("mousemove", (event) => {
      if (!event.buttons) surface.title = this.graph?.boxes[this.#nodeAt(event)]?.title ?? "";
    });
    for (const button of this.element.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => this.zoom(button.dataset.zoom));
    }
    const repaint = () => {
      this.painter.reset(this.graph);
      this.#redraw();
    };
    document.addEventListener("themechange", repaint, { signal });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint, { signal });
    this.sizes = new ResizeObserver(() => this.resize());
    this.sizes.observe(surface);
  }

  resize() {
    const { camera } = this;
    const { left, top } = camera.sight;
    camera.measure();
    if (camera.fitted) this.zoom("fit");
    else camera.moveTo(left + camera.width / 2 / camera.scale, top + camera.height / 2 / camera.scale);
  }

  #send(name, detail) {
    return this.element.dispatchEvent(new CustomEvent(name, { detail, cancelable: true }));
  }

  #nodeAt(event) {
    const { x, y } = this.camera.pointAt(event);
    return this.graph?.within({ left: x, right: x, top: y, bottom: y })[0] ?? -1;
  }

  #menu(event) {
    const node = event.button === 2 || event.ctrlKey || event.pointerType === "touch" ? this.#nodeAt(event) : this.current;
    if (node >= 0 && !this.#send("menu", node)) event.preventDefault();
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !this.graph?.boxes.length) return;
    const arrow = ARROWS[event.key];
    if (arrow && event.shiftKey) this.camera.pan(-arrow[0] * PAN_PIXELS, -arrow[1] * PAN_PIXELS);
    else if (arrow) this.#step(...arrow);
    else if (ZOOM_KEYS[event.key]) this.zoom(ZOOM_KEYS[event.key]);
    else if (event.key === "Enter" || event.key === " ") this.#send("choose", this.current);
    else if (event.key === "Escape") this.#send("choose", -1);
    else if (event.key === "m" && this.current >= 0) this.#send("menu", this.current);
    else return;
    event.preventDefault();
  }

  #step(dx, dy) {
    this.mark(this.current < 0 ? (this.graph.within(this.camera.sight)[0] ?? 0) : this.graph.beside(this.current, dx, dy));
    this.reveal(this.current);
  }

  #moved() {
    this.#redraw();
    this.#send("move");
  }

  #redraw() {
    this.element.setAttribute("aria-busy", "true");
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#frame = 0;
    const { camera, graph } = this;
    if (!graph) return;
    const visible = graph.within(camera.sight);
    const asElements = visible.length <= MOST_ELEMENTS && (camera.scale > 0.2 || graph.boxes.length <= MOST_ELEMENTS);
    this.#place(asElements ? visible : this.current < 0 ? [] : [this.current]);
    this.layer.style.transform = `scale(${camera.scale}) translate(${-camera.sight.left}px, ${-camera.sight.top}px)`;
    if (this.painter.paint(camera, visible, this.#lit, !asElements)) this.element.setAttribute("aria-busy", "false");
    else this.#redraw();
  }

  #place(nodes) {
    const wanted = new Set(nodes);
    for (const [node, element] of this.#elements) {
      if (!wanted.delete(node)) {
        element.remove();
        this.#elements.delete(node);
      }
    }
    for (const node of wanted) this.#elements.set(node, this.layer.appendChild(this.#elementFor(node)));
  }

  #elementFor(node) {
    const [box, { left, top }] = [this.graph.boxes[node], this.graph.boundsOf(node)];
    const element = this.element.querySelector("template").content.firstElementChild.cloneNode(true);
    const [title, icon, note, health] = element.children;
    element.classList.add(box.tone);
    element.setAttribute("aria-label", describe(box));
    Object.assign(element.style, { left: `${left}px`, top: `${top}px`, width: `${this.graph.widths[node]}px` });
    icon.firstElementChild.setAttribute("href", `#icon-${box.icon}`);
    [title.textContent, note.textContent] = [box.title, box.note];
    health.classList.add(box.health ?? "unknown");
    health.querySelector("use").setAttribute("href", `#icon-${box.health}`);
    health.hidden = !box.health || box.health === "unknown";
    this.#dress(node, element);
    return element;
  }

  #dress(node, element) {
    element.classList.toggle("current", node === this.current);
    element.classList.toggle("aside", this.#lineage?.nodes.has(node) === false);
  }
}

/** For a page that carries its drawing: runs `setUp` now, and again whenever the page is swapped. */
export function withEmbeddedStage(setUp) {
  let stage;
  const start = () => {
    const element = document.getElementById("stage");
    if (element === stage?.element) return;
    stage?.close();
    if (!element) return;
    stage = new Stage(element, { inScrollingPage: true });
    stage.show(JSON.parse(element.dataset.drawing));
    stage.zoom("fit");
    setUp(stage);
  };
  document.addEventListener("swapped", start);
  start();
}

const describe = (box) => [box.title, box.note, box.health].filter(Boolean).join(", ");

function legendItem([tone, meaning, count]) {
  return Object.assign(document.createElement("li"), { className: tone, textContent: `${meaning} ${count.toLocaleString("en")}` });
}

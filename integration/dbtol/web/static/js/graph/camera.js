// Which part of a graph is in sight, and the gestures that change it.

const LEAST_SCALE = 0.005;
const MOST_SCALE = 2;
const MARGIN = 36;
// A press that moves further than this many pixels is a drag.
const SLOP = 4;

export class Camera {
  // The point of the graph that is in the middle.
  x = 0;
  y = 0;
  scale = 1;
  /** It shows the whole graph, and keeps doing so when its size changes. */
  fitted = true;
  dragged = false;
  #pointers = new Map();

  /** `wheelNeedsKey` leaves the plain wheel to a page that scrolls. */
  constructor(surface, onMove, wheelNeedsKey) {
    Object.assign(this, { surface, onMove, wheelNeedsKey });
    this.measure();
    surface.addEventListener("pointerdown", (event) => this.#press(event));
    surface.addEventListener("pointermove", (event) => this.#drag(event));
    for (const name of ["pointerup", "pointercancel", "pointerleave"]) {
      surface.addEventListener(name, (event) => this.#release(event));
    }
    surface.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  measure() {
    [this.width, this.height] = [this.surface.clientWidth, this.surface.clientHeight];
  }

  get sight() {
    const [across, down] = [this.width / 2 / this.scale, this.height / 2 / this.scale];
    return { left: this.x - across, right: this.x + across, top: this.y - down, bottom: this.y + down };
  }

  /** The point of the graph under a pointer. */
  pointAt({ clientX, clientY }) {
    const [frame, sight] = [this.surface.getBoundingClientRect(), this.sight];
    return { x: sight.left + (clientX - frame.left) / this.scale, y: sight.top + (clientY - frame.top) / this.scale };
  }

  moveTo(x, y, scale = this.scale, fitted = false) {
    Object.assign(this, { x, y, fitted, scale: clamped(scale) });
    this.onMove();
  }

  fit({ left, top, right, bottom }) {
    const scale = Math.min((this.width - 2 * MARGIN) / (right - left), (this.height - 3 * MARGIN) / (bottom - top), 1.1);
    this.moveTo((left + right) / 2, (top + bottom) / 2 + MARGIN / 2 / clamped(scale), scale, true);
  }

  pan(across, down) {
    this.moveTo(this.x - across / this.scale, this.y - down / this.scale);
  }

  zoom(factor, around = this) {
    const kept = this.scale / clamped(this.scale * factor);
    this.moveTo(around.x + (this.x - around.x) * kept, around.y + (this.y - around.y) * kept, this.scale / kept);
  }

  #press(event) {
    if (event.button) return;
    this.#pointers.set(event.pointerId, event);
    this.dragged = false;
  }

  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last || (!this.dragged && distance(last, event) < SLOP)) return;
    this.dragged = true;
    this.surface.setPointerCapture(event.pointerId);
    this.surface.classList.add("dragging");
    this.#pointers.set(event.pointerId, event);
    const other = [...this.#pointers.values()].find((each) => each !== event);
    if (other) this.zoom(distance(other, event) / distance(other, last) || 1, this.pointAt(other));
    else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
  }

  #release(event) {
    this.#pointers.delete(event.pointerId);
    this.surface.classList.remove("dragging");
  }

  #wheel(event) {
    if (this.wheelNeedsKey && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 20 : 1);
    // A pinch on a touchpad comes as small steps with the control key.
    if (Math.abs(event.deltaX) > Math.abs(pixels)) this.pan(-event.deltaX, 0);
    else this.zoom(Math.exp(-Math.max(-40, Math.min(40, pixels)) * (event.ctrlKey ? 0.01 : 0.006)), this.pointAt(event));
  }
}

const clamped = (scale) => Math.max(LEAST_SCALE, Math.min(MOST_SCALE, scale));
const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

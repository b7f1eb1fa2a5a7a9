// The canvas: edges, and the nodes when too many are in sight to be elements.

// More edges than this are too slow to draw in every frame, and too many to follow.
const MOST_LIVE_EDGES = 600;
const PICTURE_PIXELS = 1_200_000;
const PICTURE_STEP_EDGES = 5000;
const LEAST_TEXT_SCALE = 0.4;

export class Painter {
  #colours = new Map();
  #picture = null;

  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  /** After a change of graph or of theme. */
  reset(graph) {
    this.graph = graph;
    this.#colours.clear();
    this.#picture = null;
  }

  /** `lit` are the edges to stress. Returns whether the frame is complete; if not, paint again. */
  paint(camera, visible, lit, withNodes) {
    const { canvas, context, graph } = this;
    const [width, height] = [camera.width, camera.height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const [zoom, { left, top }] = [camera.scale * devicePixelRatio, camera.sight];
    context.resetTransform();
    context.clearRect(0, 0, width, height);
    context.setTransform(zoom, 0, 0, zoom, -left * zoom, -top * zoom);
    let complete = true;
    if (graph.routes) this.#curves(camera, lit);
    else complete = this.#lines(visible, camera.scale, lit, !withNodes);
    if (withNodes) this.#nodes(visible, camera.scale);
    return complete;
  }

  /** A tone's colour, a CSS variable's, or that of edges. The style sheet has them all. */
  colour(name = "") {
    if (!this.#colours.has(name)) {
      const probe = this.canvas.appendChild(document.createElement("i"));
      probe.className = name.startsWith("--") ? "" : name;
      if (name) probe.style.color = `var(${name.startsWith("--") ? name : "--fill"})`;
      this.#colours.set(name, getComputedStyle(probe).color);
      probe.remove();
    }
    return this.#colours.get(name);
  }

  #curves({ scale, sight }, lit) {
    const { context, graph } = this;
    const edges = [...graph.edges.keys()].filter((edge) => graph.mayCross(edge, sight));
    edges.sort((a, b) => lit.has(a) - lit.has(b));
    const isDense = edges.length > 150;
    for (const edge of edges) {
      const tone = graph.labels[edge]?.[1];
      context.strokeStyle = context.fillStyle = this.colour(tone && tone !== "passthrough" ? tone : lit.has(edge) ? "--accent" : "");
      context.globalAlpha = lit.size && !lit.has(edge) ? 0.4 : 1;
      // A line of one pixel is many times as quick to draw as a wider one.
      context.lineWidth = isDense ? Math.min(1.5, 1 / scale / devicePixelRatio) : Math.max(1.5, 1 / scale);
      this.#curve(edge);
    }
    context.globalAlpha = 1;
    if (graph.labels.length && scale > LEAST_TEXT_SCALE) for (const edge of edges) this.#label(edge);
  }

  /** It bends only between layers, and runs level through its slot in each layer that it skips. */
  #curve(edge) {
    const { context, graph } = this;
    const { start, end, backwards } = graph.endsOf(edge);
    let { x, y } = start;
    context.beginPath();
    context.moveTo(x, y);
    for (const [left, right, level] of graph.routes[edge]) {
      context.bezierCurveTo((x + left) / 2, y, (x + left) / 2, level, left, level);
      [x, y] = [right, level];
      context.lineTo(x, y);
    }
    context.bezierCurveTo(x + graph.gap / 2, y, end.x - graph.gap / 2 - 4, end.y, end.x - (backwards ? 0 : 6), end.y);
    context.stroke();
    context.beginPath();
    const [tip, way] = backwards ? [start, 7] : [end, -7];
    for (const [across, down] of [[0, 0], [way, -4], [way, 4]]) context.lineTo(tip.x + across, tip.y + down);
    context.fill();
  }

  #label(edge) {
    const { context, graph } = this;
    const [{ start, end }, [text, tone]] = [graph.endsOf(edge), graph.labels[edge]];
    const [x, y] = [end.x - graph.gap / 2 - 2, ((graph.routes[edge].at(-1)?.[2] ?? start.y) + end.y) / 2];
    Object.assign(context, { font: `500 12px ${this.#font}`, textAlign: "center", textBaseline: "middle" });
    const width = context.measureText(text).width + 14;
    context.fillStyle = this.colour("--sunken");
    context.beginPath();
    context.roundRect(x - width / 2, y - 10, width, 20, 10);
    context.fill();
    context.fillStyle = this.colour(tone);
    context.fillText(text, x, y + 0.5);
  }

  /** The edges of a packed graph. Close up, those of the nodes in sight; from afar, the picture. */
  #lines(visible, scale, lit, isClose) {
    const { context, graph } = this;
    const isLive = isClose || graph.edges.length <= MOST_LIVE_EDGES;
    context.lineWidth = 1 / scale / devicePixelRatio;
    if (isLive) this.#straight(context, this.#edgesOf(visible), this.colour(), lit.size ? 0.2 : 0.45);
    else this.#showPicture();
    if (lit.size < 50) context.lineWidth *= 2;
    this.#straight(context, [...lit].slice(0, MOST_LIVE_EDGES), this.colour("--accent"), 0.85);
    return isLive || this.#picture.done >= graph.edges.length;
  }

  /** If they are too many to follow, only those with both ends among the nodes. */
  #edgesOf(nodes) {
    const { edges, edgesIn, edgesOut } = this.graph;
    const all = [...new Set(nodes.flatMap((node) => edgesIn[node].concat(edgesOut[node])))];
    const among = new Set(nodes);
    return all.length <= MOST_LIVE_EDGES ? all : all.filter((edge) => edges[edge].every((end) => among.has(end)));
  }

  #straight(context, edges, colour, alpha) {
    const { x, y, widths, edges: ends } = this.graph;
    Object.assign(context, { strokeStyle: colour, globalAlpha: alpha });
    for (const edge of edges) {
      const [parent, child] = ends[edge];
      context.beginPath();
      context.moveTo(x[parent] + widths[parent], y[parent]);
      context.lineTo(x[child], y[child]);
      context.stroke();
    }
    context.globalAlpha = 1;
  }

  /** A part in each frame, so that the page answers meanwhile. */
  #addToPicture() {
    const { bounds, edges } = this.graph;
    if (!this.#picture) {
      const [width, height] = [bounds.right - bounds.left, bounds.bottom - bounds.top];
      const scale = Math.min(Math.sqrt(PICTURE_PIXELS / width / height), 4096 / Math.max(width, height));
      const context = new OffscreenCanvas(Math.ceil(width * scale), Math.ceil(height * scale)).getContext("2d");
      context.setTransform(scale, 0, 0, scale, -bounds.left * scale, -bounds.top * scale);
      context.lineWidth = 1 / scale;
      this.#picture = { context, done: 0, width, height };
    }
    const { context, done } = this.#picture;
    if (done >= edges.length) return;
    const part = Array.from({ length: Math.min(PICTURE_STEP_EDGES, edges.length - done) }, (_, index) => done + index);
    this.#straight(context, part, this.colour(), Math.max(0.03, Math.min(0.4, 400 / edges.length)));
    this.#picture.done += part.length;
    // So many faint lines add up their rounding errors to another hue. This keeps their shade alone.
    context.save();
    Object.assign(context, { globalCompositeOperation: "source-in", fillStyle: this.colour() });
    context.fillRect(bounds.left, bounds.top, this.#picture.width, this.#picture.height);
    context.restore();
  }

  #showPicture() {
    this.#addToPicture();
    const { context, width, height } = this.#picture;
    this.context.drawImage(context.canvas, this.graph.bounds.left, this.graph.bounds.top, width, height);
  }

  #nodes(visible, scale) {
    const { context } = this;
    const { boxes, x, y, widths, height } = this.graph;
    let tone;
    for (const node of visible) {
      if (boxes[node].tone !== tone) context.fillStyle = this.colour((tone = boxes[node].tone));
      context.fillRect(x[node], y[node] - height / 2, widths[node], height);
    }
    // What is broken stays visible from afar, under every lens.
    context.fillStyle = this.colour("degraded");
    const size = Math.max(height, 5 / scale);
    for (const node of visible) {
      if (boxes[node].health === "degraded") context.fillRect(x[node] + widths[node] - size, y[node] - size / 2, size, size);
    }
  }

  get #font() {
    return (this.fontFamily ??= getComputedStyle(this.canvas).fontFamily);
  }
}

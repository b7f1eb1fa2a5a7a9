// A drawing from the server (web/drawing/graphs.py), with the look-ups that the stage needs. A node is an index.

export class Graph {
  constructor(drawing) {
    Object.assign(this, drawing);
    this.boxes = drawing.boxes.map(([id, title, note, icon, health, tone]) => ({ id, title, note, icon, health, tone }));
    this.edgesIn = this.boxes.map(() => []);
    this.edgesOut = this.boxes.map(() => []);
    this.edges.forEach(([parent, child], edge) => {
      this.edgesOut[parent].push(edge);
      this.edgesIn[child].push(edge);
    });
    const heights = this.y.concat(this.routes?.flat().map((slot) => slot[2]) ?? []);
    this.bounds = {
      left: this.x.reduce((a, b) => Math.min(a, b), Infinity),
      right: this.x.reduce((most, x, node) => Math.max(most, x + this.widths[node]), -Infinity),
      top: heights.reduce((a, b) => Math.min(a, b), Infinity) - this.height / 2,
      bottom: heights.reduce((a, b) => Math.max(a, b), -Infinity) + this.height / 2,
    };
  }

  indexOf(id) {
    return this.boxes.findIndex((box) => box.id === id);
  }

  boundsOf(node) {
    const [left, top] = [this.x[node], this.y[node] - this.height / 2];
    return { left, top, right: left + this.widths[node], bottom: top + this.height };
  }

  /** From left to right. An edge that points backwards lies lower, clear of the one that it may return along. */
  endsOf(edge) {
    const backwards = this.x[this.edges[edge][0]] > this.x[this.edges[edge][1]];
    const [left, right] = backwards ? this.edges[edge].toReversed() : this.edges[edge];
    const lower = backwards ? 20 : 0;
    const start = { x: this.x[left] + this.widths[left], y: this.y[left] + lower };
    return { start, end: { x: this.x[right], y: this.y[right] + lower }, backwards };
  }

  /** Whether a part of a routed edge may lie in the area. An edge from a node to itself is not drawn. */
  mayCross(edge, { left, top, right, bottom }) {
    const { start, end } = this.endsOf(edge);
    const heights = [start.y, end.y, ...this.routes[edge].map((slot) => slot[2])];
    const isLevel = Math.min(...heights) < bottom + this.height && Math.max(...heights) > top - this.height;
    return isLevel && start.x < end.x && start.x < right && end.x > left;
  }

  within({ left, top, right, bottom }) {
    const { x, y, widths, height } = this;
    const found = [];
    for (let node = 0; node < x.length; node++) {
      if (x[node] + widths[node] >= left && x[node] <= right && y[node] + height / 2 >= top && y[node] - height / 2 <= bottom) {
        found.push(node);
      }
    }
    return found;
  }

  /** The node with all that is upstream and downstream of it, and the edges that lead there. */
  lineageOf(start) {
    const [nodes, edges] = [new Set(), new Set()];
    for (const [edgesOf, end] of [[this.edgesIn, 0], [this.edgesOut, 1]]) {
      const reached = new Set([start]);
      for (const node of reached) {
        nodes.add(node);
        for (const edge of edgesOf[node]) {
          edges.add(edge);
          reached.add(this.edges[edge][end]);
        }
      }
    }
    return { nodes, edges };
  }

  /** Where an arrow key leads: sideways along an edge if there is one, else to the nearest node that way. */
  beside(node, dx, dy) {
    const along = dx ? (dx < 0 ? this.edgesIn : this.edgesOut)[node].map((edge) => this.edges[edge][dx < 0 ? 0 : 1]) : [];
    let [best, least] = [node, Infinity];
    for (const other of along.length ? along : this.x.keys()) {
      const [across, down] = [this.x[other] - this.x[node], this.y[other] - this.y[node]];
      const distance = Math.abs(across) * (dy ? 100 : 1) + Math.abs(down);
      if ((along.length || across * dx + down * dy > 0) && distance < least) [best, least] = [other, distance];
    }
    return best;
  }
}

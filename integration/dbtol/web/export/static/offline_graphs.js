// A resource's neighbourhood, and the whole graph.

import { load, root } from "./data.js";
import { Stage, withEmbeddedStage } from "./graph/stage.js";

const ITSELF = 0;

function neighbourhood(stage) {
  const files = JSON.parse(stage.element.dataset.files);
  stage.mark(ITSELF, false);
  stage.open();
  stage.element.addEventListener("choose", ({ detail: node }) => {
    if (node > ITSELF && files[node]) location.assign(files[node]);
  });
}

async function wholeGraph(form) {
  const stage = new Stage(document.getElementById("stage"));
  const link = document.getElementById("open-node");
  const query = new URLSearchParams(location.search);
  const { find, lens } = form.elements;
  let files;

  function remember(name, value) {
    if (value) query.set(name, value);
    else query.delete(name);
    history.replaceState(null, "", `?${query}`);
  }

  function choose(node) {
    const box = stage.graph.boxes[node];
    stage.mark(node);
    remember("node", box?.id);
    link.hidden = !files[node];
    if (files[node]) Object.assign(link, { href: root + files[node], textContent: `Open ${box.title}` });
  }

  async function draw() {
    const data = await load(`graph-${lens.value}`);
    files = data.files;
    stage.show(data.drawing);
    stage.element.classList.toggle("tinted", lens.value !== "type");
    choose(stage.graph.indexOf(query.get("node")));
  }

  function findByName() {
    const word = find.value.trim().toLowerCase();
    const names = stage.graph.boxes.map((box) => box.title.toLowerCase());
    const node = names.includes(word) ? names.indexOf(word) : names.findIndex((name) => word && name.includes(word));
    choose(node);
    if (node >= 0) stage.reveal(node);
  }

  lens.value = query.get("lens");
  lens.value ||= "type";
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!link.hidden) link.click();
  });
  await draw();
  stage.resize();
  stage.open();
  find.addEventListener("input", findByName);
  lens.addEventListener("change", () => {
    remember("lens", lens.value);
    draw();
  });
  // The first click lights a node's lineage, and the second opens its page.
  stage.element.addEventListener("choose", ({ detail: node }) => {
    if (files[node] && stage.graph.boxes[node].id === query.get("node")) link.click();
    else choose(node);
  });
}

const form = document.getElementById("whole-graph");
if (form) wholeGraph(form);
else withEmbeddedStage(neighbourhood);

// The graph of projects. Choosing one opens its lineage.

import { withEmbeddedStage } from "./graph/stage.js";

withEmbeddedStage(({ element }) => {
  const links = JSON.parse(element.dataset.links);
  element.addEventListener("choose", ({ detail: node }) => links[node] && location.assign(links[node]));
});

// A column's trace. Choosing a column in the graph leads to its row among the steps.

import { withEmbeddedStage } from "./graph/stage.js";
import { swap } from "./swap.js";

const TRACED = 0;

/** The server sends a much-read column's trace first. */
function askVerdicts() {
  const link = document.getElementById("ask-verdicts");
  if (link) swap(link.href, { only: "#verdicts", entry: "replace" });
}

document.addEventListener("swapped", askVerdicts);
askVerdicts();

withEmbeddedStage((stage) => {
  const { places, pageSize } = stage.element.dataset;
  stage.mark(TRACED, false);
  stage.open();
  stage.element.addEventListener("choose", async ({ detail: node }) => {
    stage.mark(Math.max(node, TRACED), node > TRACED);
    if (node < 0) return;
    if (!document.getElementById(`column-${node}`)) {
      const url = new URL(location);
      url.searchParams.set("offset", Math.floor(JSON.parse(places)[node] / pageSize) * pageSize);
      await swap(url);
    }
    document.getElementById(`column-${node}`)?.focus();
  });
});

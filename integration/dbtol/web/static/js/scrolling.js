// Back and reload return to where the user was. A browser does that only for the window, which never scrolls here.

const parts = () => [...document.querySelectorAll("#main, #pane, #branches")];
// After Back, `location` already names the page to come.
let shown = location.pathname + location.search;

export const isShown = () => shown === location.pathname + location.search;

/** Call it before the page gives way to another. */
export function rememberScroll() {
  sessionStorage.setItem(`scroll ${shown}`, JSON.stringify(parts().map((part) => part.scrollTop)));
}

function restoreScroll() {
  if (performance.getEntriesByType("navigation")[0].type === "navigate") return;
  const tops = JSON.parse(sessionStorage.getItem(`scroll ${shown}`));
  if (tops) parts().forEach((part, index) => (part.scrollTop = tops[index]));
}

document.addEventListener("swapped", () => (shown = location.pathname + location.search));
addEventListener("pagehide", rememberScroll);
addEventListener("load", restoreScroll);

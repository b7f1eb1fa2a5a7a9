// The search box: its shortcut, and suggestions that the arrow keys walk.

import { debounced, latestOnly, queryOf } from "./requests.js";

const box = document.getElementById("search");
const list = document.getElementById("suggestions");
const get = latestOnly();

async function suggest() {
  const answer = box.value.trim() && (await get(`/search/suggestions?${queryOf(box.form)}`));
  if (answer === null) return;
  list.innerHTML = answer.ok ? answer.text : "";
  list.hidden = !answer.ok || !box.value.trim() || !box.form.contains(document.activeElement);
}

function onShortcut(event) {
  const typing = event.target.matches("input, textarea, select");
  const modified = event.ctrlKey || event.metaKey;
  if ((event.key === "/" && !typing && !modified) || (event.key === "k" && modified)) {
    event.preventDefault();
    box.focus();
    box.select();
  }
}

function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    const stops = [box, ...list.querySelectorAll("a")];
    stops.at((stops.indexOf(document.activeElement) + step) % stops.length).focus();
  } else if (event.key === "Escape") {
    document.activeElement.blur();
  }
}

if (box) {
  document.addEventListener("keydown", onShortcut);
  box.addEventListener("input", debounced(suggest, 80));
  box.addEventListener("focus", () => (list.hidden = !list.childElementCount));
  box.form.addEventListener("keydown", onKey);
  box.form.addEventListener("focusout", (event) => (list.hidden ||= !box.form.contains(event.relatedTarget)));
  // Safari gives a clicked link no focus, and the list would close before the click ends.
  list.addEventListener("mousedown", (event) => event.preventDefault());
}

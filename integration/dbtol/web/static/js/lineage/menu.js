// A node's menu.

const menu = document.getElementById("node-menu");
const items = [...menu.children];
let opener;
let onPattern;

/** It opens below `at`, which has a `left` and a `bottom` in the window. */
export function openMenu(at, detailsUrl, chosen) {
  [opener, onPattern] = [document.activeElement, chosen];
  menu.querySelector("a").href = detailsUrl;
  menu.hidden = false;
  menu.style.left = `${Math.max(8, Math.min(at.left, innerWidth - menu.offsetWidth - 8))}px`;
  menu.style.top = `${Math.max(8, Math.min(at.bottom + 4, innerHeight - menu.offsetHeight - 8))}px`;
  items[0].focus();
}

function close() {
  opener?.focus();
  menu.hidden = true;
}

menu.addEventListener("click", ({ target }) => {
  const pattern = target.closest("[data-pattern]")?.dataset.pattern;
  if (!pattern) return;
  close();
  onPattern(pattern);
});

menu.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) items.at((items.indexOf(document.activeElement) + step) % items.length).focus();
  else if (event.key === "Escape") close();
  else return;
  event.preventDefault();
});

menu.addEventListener("focusout", ({ relatedTarget }) => (menu.hidden = !menu.contains(relatedTarget)));
menu.addEventListener("mousedown", (event) => event.preventDefault());
menu.addEventListener("contextmenu", (event) => event.preventDefault());

// Changes a page in place: fetches the new URL, and replaces the parts marked `data-live`.
// Links and forms ask for it with `data-swap`. Without this script they still work.

import { debounced, isPlainClick, latestOnly, queryOf } from "./requests.js";
import { isShown, rememberScroll } from "./scrolling.js";

const get = latestOnly();
let pending = 0;

export const isSwapping = () => pending > 0;

/** `only` is a CSS selector that narrows the parts. */
export async function swap(url, { only = "[data-live]", entry = "push" } = {}) {
  pending++;
  const answer = await get(url);
  pending--;
  if (!answer) return;
  const next = new DOMParser().parseFromString(answer.text, "text/html");
  const parts = [...document.querySelectorAll(only)];
  if (parts.some((part) => !next.getElementById(part.id))) return location.assign(url);
  rememberScroll();
  if (entry) history[`${entry}State`](null, "", url);
  else keepFolds(next);
  document.title = next.title;
  const focused = document.activeElement;
  const typing = focused.matches("input[id]") && [focused.value, focused.selectionStart, focused.selectionEnd];
  for (const part of parts) replace(part, next.getElementById(part.id));
  if (!focused.isConnected) restoreFocus(focused, typing);
  document.dispatchEvent(new Event("swapped"));
}

/** The same page with newer facts leaves open what the user has opened, and closed what they have closed. */
function keepFolds(next) {
  for (const { id, open } of document.querySelectorAll("details[id]")) {
    next.getElementById(id)?.toggleAttribute("open", open);
  }
}

function replace(part, next) {
  const { scrollTop } = part;
  part.replaceWith(next);
  next.scrollTop = scrollTop;
}

function restoreFocus(old, typing) {
  const links = [...document.querySelectorAll("a[data-swap]")];
  const next = document.getElementById(old.id) ?? links.find((link) => link.textContent === old.textContent);
  next?.focus({ preventScroll: true });
  if (next && typing && typing[1] !== null) {
    next.value = typing[0];
    next.setSelectionRange(typing[1], typing[2]);
  }
}

/** The tree beside a pane keeps what the user has opened in it. */
const partAround = (element) => (element.closest("#pane") ? "#pane" : undefined);

function submit(form, entry) {
  const kept = form.matches("[data-keep-query]") ? [...new URLSearchParams(location.search)] : [];
  const query = new URLSearchParams([...kept.filter(([name]) => !form.elements[name]), ...queryOf(form)]);
  swap(`${location.pathname}?${query}`, { entry, only: form.dataset.swap || partAround(form) });
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || !isPlainClick(event)) return;
  event.preventDefault();
  const toTop = link.dataset.swap === "top";
  const card = [...document.querySelectorAll(".card")].indexOf(link.closest(".card"));
  await swap(link.getAttribute("href"), { only: partAround(link) });
  if (toTop) document.querySelectorAll(".card")[card]?.scrollIntoView();
  else if (link.getAttribute("href").includes("result=") && !link.closest("nav, th")) reveal();
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-swap]")) return;
  event.preventDefault();
  submit(event.target, "push");
});

// The form may have been replaced while the user typed.
const submitSoon = debounced((id) => submit(document.getElementById(id).form, "replace"), 150);

document.addEventListener("input", ({ target, isComposing }) => {
  if (!target.form?.matches("[data-swap]") || isComposing) return;
  if (target.type === "search") submitSoon(target.id);
  else submit(target.form, "push");
});

function reveal() {
  document.querySelector("[data-reveal]")?.scrollIntoView({ block: "nearest" });
}

reveal();

addEventListener("popstate", () => {
  const own = document.querySelector("[data-own-history]");
  if (!own && !isShown()) location.reload();
});

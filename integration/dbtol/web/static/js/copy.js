// Buttons that copy the page's link, or a block of code.

import { debounced } from "./requests.js";

const toast = document.getElementById("toast");
const clearSoon = debounced(() => (toast.textContent = ""), 1800);

async function copy(text, done) {
  try {
    await navigator.clipboard.writeText(text);
    toast.textContent = done;
    clearSoon();
  } catch {
    // Only HTTPS and localhost have a clipboard.
    prompt("Copy this:", text);
  }
}

/** With the project and environment, which the address may leave to a default that changes. */
function link() {
  const url = new URL(location);
  const scope = new URL(document.getElementById("scope").dataset.poll, url).searchParams;
  for (const [name, value] of scope) url.searchParams.set(name, value);
  return url.href;
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-copy-link]")) copy(link(), "Link copied");
  else if (target.closest("[data-copy-code]")) copy(target.closest(".code").querySelector("code").textContent, "Copied");
});

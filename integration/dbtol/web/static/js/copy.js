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

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-copy-link]")) copy(location.href, "Link copied");
  else if (target.closest("[data-copy-code]")) copy(target.closest(".code").querySelector("code").textContent, "Copied");
});

// Renames a custom field in place.

import { swap } from "./swap.js";

function showForm(row, isShown) {
  const form = row.querySelector("[data-rename]");
  form.hidden = !isShown;
  row.querySelector("a").hidden = isShown;
  if (isShown) form.elements.name.select();
  else row.querySelector("[data-start-rename]").focus();
}

/** Gives what is wrong, or nothing. */
async function rename(form) {
  const body = JSON.stringify(Object.fromEntries(new FormData(form)));
  try {
    const response = await fetch("/fields/rename", { method: "POST", headers: { "content-type": "application/json" }, body });
    const { error, hint = "" } = await response.json();
    return response.ok ? "" : `${error}. ${hint}`;
  } catch {
    return "The server does not answer.";
  }
}

document.addEventListener("click", ({ target }) => {
  const row = target.closest("[data-start-rename]")?.closest("tr");
  if (row) showForm(row, row.querySelector("[data-rename]").hidden);
});

document.addEventListener("keydown", ({ key, target }) => {
  if (key === "Escape" && target.closest("[data-rename]")) showForm(target.closest("tr"), false);
});

document.addEventListener("input", ({ target }) => target.closest("[data-rename]") && target.setCustomValidity(""));

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-rename]")) return;
  event.preventDefault();
  form.elements.name.setCustomValidity(await rename(form));
  if (form.reportValidity()) await swap(location.href, { entry: null });
});

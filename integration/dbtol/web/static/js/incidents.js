// Acknowledging and muting. A form or a button names its request in `data-method` and `data-url`.

import { refresh, send } from "./settings/actions.js";

const NAME = "dbt_ol_name";

function fillInName() {
  for (const input of document.querySelectorAll("[name=by]")) input.value ||= localStorage.getItem(NAME) ?? "";
}

async function ask(element, button, body) {
  if (!(await send(button, element.dataset.method, element.dataset.url, body))) return;
  if (body?.by) localStorage.setItem(NAME, body.by);
  element.closest("details")?.removeAttribute("open");
  await refresh();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.url) return;
  event.preventDefault();
  ask(form, form.querySelector("button"), Object.fromEntries(new FormData(form)));
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-url]");
  if (button) ask(button, button);
});

// So that a new run does not replace a form that is half filled in.
document.addEventListener("input", ({ target }) => target.closest("form[data-url]")?.setAttribute("data-unsaved", ""));
document.addEventListener("swapped", fillInName);
fillInName();

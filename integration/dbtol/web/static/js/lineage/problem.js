// Says what is wrong with a selector, and points at the place.

const box = document.getElementById("problem");

/** An answer without an error takes the message away. */
export function showProblem(form, { error, hint, selector = "", offset = 0 }) {
  const inputs = [form.elements.select, form.elements.exclude];
  for (const input of inputs) input.removeAttribute("aria-invalid");
  box.hidden = !error;
  if (!error) return;
  // The server counts characters, and JavaScript halves of them.
  const start = [...selector].slice(0, offset).join("").length;
  const end = start + selector.slice(start).search(/[\s,]|$/);
  const mark = Object.assign(document.createElement("mark"), { textContent: selector.slice(start, end) || "\u00a0" });
  box.querySelector("strong").textContent = error[0].toUpperCase() + error.slice(1);
  box.querySelector("pre").replaceChildren(selector.slice(0, start), mark, selector.slice(end));
  box.querySelector("pre").hidden = !selector;
  box.querySelector("p").textContent = hint ?? "";
  const input = selector && inputs.find((each) => each.value === selector);
  if (!input) return;
  input.setAttribute("aria-invalid", "true");
  input.focus();
  input.setSelectionRange(start, end);
}

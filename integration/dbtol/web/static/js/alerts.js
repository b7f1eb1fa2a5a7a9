// Adding, changing, testing and removing alert rules.

import { outcome, placeFor, refresh, say, send } from "./settings/actions.js";

const RULES = "/settings/alerts";

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-test], [data-remove]");
  if (!button) return;
  const { test, remove } = button.dataset;
  // The button may be replaced while the service is asked.
  const place = placeFor(button);
  if (test && (await send(button, "POST", `${RULES}/${test}/test`))) say(place, outcome("Sent a test message.", []));
  if (remove && (await send(button, "DELETE", `${RULES}/${remove}`))) await refresh("#rules");
});

/** The usual choices are stored as such, so that they take in the kinds that a later release adds. */
function kindsOf(form) {
  const boxes = [...form.elements.kinds];
  if (boxes.every((box) => box.checked === "default" in box.dataset)) return [];
  return boxes.every((box) => box.checked) ? ["all"] : boxes.filter((box) => box.checked).map((box) => box.value);
}

document.getElementById("rule-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const fields = Object.fromEntries(new FormData(form));
  const button = form.querySelector("button");
  if (!fields.kinds) return say(placeFor(button), [["degraded", "Choose at least one kind."]]);
  const names = (text) => text.split(",").map((each) => each.trim()).filter(Boolean);
  const scope = {
    projects: names(fields.projects),
    environments: names(fields.environments),
    select: fields.select,
    exclude: fields.exclude,
    owners: names(fields.owners),
    kinds: kindsOf(form),
  };
  const { rule } = form.dataset;
  const body = { name: fields.name?.trim(), url: fields.url, remind: fields.remind, scope };
  const answer = await (rule ? send(button, "PUT", `${RULES}/${rule}`, body) : send(button, "POST", RULES, body));
  if (!answer) return;
  if (rule) form.elements.url.value = "";
  else form.reset();
  await refresh("#rules");
  const covers = answer.covers.map((each) => ` It covers ${each}.`).join("");
  say(placeFor(button), outcome(`${rule ? "Saved" : "Added"} the rule.${covers}`, answer.warnings));
});

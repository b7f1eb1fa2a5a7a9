// A project's form.

import { outcome, placeFor, say, send, urlOf } from "./actions.js";
import { offerEnvironments } from "./cloud.js";

const form = document.getElementById("project");
const SAVED = "dbt-ol saved";
const PLACE_FIELDS = "[data-kind]:enabled [name^='options.']";
const shown = form && settings();

function showKind() {
  const kind = form.elements.kind.value;
  for (const part of form.querySelectorAll("[data-kind]")) part.hidden = part.disabled = part.dataset.kind !== kind;
  for (const part of form.querySelectorAll("[data-needs-place]")) part.hidden = part.disabled = !kind;
}

function place() {
  const values = new FormData(form);
  if (!values.get("kind")) return { no_location: true };
  const address = values.get("place").trim();
  // An empty secret keeps the stored one.
  const given = [...form.querySelectorAll(PLACE_FIELDS)].filter((each) => each.value || each.type !== "password" || values.has("forget"));
  return {
    place: values.get("kind") === "dbt-cloud" && /^\d+$/.test(address) ? `dbt-cloud://${address}` : address,
    options: Object.fromEntries(given.map((each) => [each.name.replace("options.", ""), each.value])),
  };
}

function settings() {
  const values = new FormData(form);
  return {
    environment: values.get("environment")?.trim() ?? "",
    warehouse: values.get("warehouse"),
    every: values.get("every") ?? "off",
    forward: values.has("forward"),
    fields: values.has("fields"),
    field_keys: values.get("field_keys").split(","),
  };
}

/** Only what the user changed, so that it undoes nothing that the form never showed. */
function draft() {
  const changed = Object.entries(settings()).filter(([name, value]) => String(value) !== String(shown[name]));
  const changes = { ...(form.dataset.project && !form.dataset.placeChanged ? {} : place()), ...Object.fromEntries(changed) };
  return { name: form.dataset.project || form.elements.name.value.trim(), location: form.dataset.location, changes };
}

/** Null while a field of the place is missing, which the browser then points at. */
function placeDraft() {
  const isFilled = [...form.querySelectorAll("[data-kind]:enabled input")].every((each) => each.reportValidity());
  return isFilled ? { name: form.dataset.project, changes: place() } : null;
}

async function test({ currentTarget: button }) {
  const body = placeDraft();
  const answer = body && (await send(button, "POST", "/settings/test", body));
  if (!answer) return;
  say(placeFor(button), outcome("The connection works.", answer.warnings));
}

async function save(event) {
  event.preventDefault();
  const body = draft();
  const [method, url] = form.dataset.project ? ["PUT", urlOf(body.name)] : ["POST", "/settings/projects"];
  const answer = await send(form.querySelector(".primary"), method, url, body);
  if (!answer) return;
  if (method === "POST") return location.assign(urlOf(body.name));
  sessionStorage.setItem(SAVED, JSON.stringify(answer.warnings));
  location.reload();
}

function noteChange({ target }) {
  form.toggleAttribute("data-unsaved", true);
  // Saving tests the place only if it was touched, so a schedule can be turned off while the place is down.
  if (target.name === "kind" || target.closest("[data-kind]")) form.dataset.placeChanged = "true";
}

if (form) {
  showKind();
  offerEnvironments(form, placeDraft);
  form.addEventListener("input", noteChange);
  form.addEventListener("change", showKind);
  form.addEventListener("submit", save);
  document.getElementById("test").addEventListener("click", test);
  const warnings = JSON.parse(sessionStorage.getItem(SAVED));
  sessionStorage.removeItem(SAVED);
  if (warnings) say(placeFor(form.querySelector(".primary")), outcome("Saved.", warnings));
}

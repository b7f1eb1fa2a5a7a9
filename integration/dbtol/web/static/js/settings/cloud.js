// Choosing a project of dbt Cloud, and its environments.

import { placeFor, say, send } from "./actions.js";

/** `placeDraft` gives the form's account and token. */
export function offerEnvironments(form, placeDraft) {
  const [button, projects, list] = ["list-environments", "cloud-project", "cloud-environments"].map((id) => document.getElementById(id));
  const [projectId, chosenIds] = [form.elements["options.project_id"], form.elements["options.environment_ids"]];
  let offered = [];

  const warn = () => (document.getElementById("none-chosen").hidden = Boolean(chosenIds.value));

  function keepChoice() {
    projectId.value = projects.value;
    chosenIds.value = [...list.querySelectorAll(":checked")].map((each) => each.value).join(",");
    chosenIds.dispatchEvent(new Event("input", { bubbles: true }));
    warn();
  }

  function showProject(chosen) {
    const own = offered.filter((each) => String(each.project_id) === projects.value);
    const isKept = own.some((each) => chosen.includes(each.id));
    list.replaceChildren(...own.map((each) => choice(each, isKept ? chosen.includes(each.id) : each.preselected)));
    keepChoice();
  }

  async function load() {
    const body = placeDraft();
    if (!body) return;
    Object.assign(body.changes.options, { project_id: "", environment_ids: "" });
    const answer = await send(button, "POST", "/settings/environments", body);
    if (!answer) return;
    offered = answer.environments;
    if (!offered.length) return say(placeFor(button), [["caution", "This token sees no deployment environment."]]);
    const chosen = (chosenIds.value.match(/\d+/g) ?? []).map(Number);
    const names = new Map(offered.map((each) => [each.project_id, each.project_name]));
    projects.replaceChildren(...[...names].map(([id, name]) => new Option(name, id)));
    projects.value = (offered.find((each) => chosen.includes(each.id)) ?? offered.find((each) => each.preselected) ?? offered[0]).project_id;
    projects.hidden = false;
    document.getElementById("chosen-ids")?.remove();
    showProject(chosen);
  }

  warn();
  button.addEventListener("click", load);
  projects.addEventListener("change", () => showProject([]));
  list.addEventListener("change", keepChoice);
}

function choice({ id, name, type }, checked) {
  const label = document.getElementById("cloud-environment").content.firstElementChild.cloneNode(true);
  const [box, title, tag] = label.children;
  Object.assign(box, { value: id, checked });
  title.textContent = name;
  tag.textContent = type;
  return label;
}

// The buttons of the settings pages, and the status of syncs.

import { refresh, send, urlOf } from "./settings/actions.js";

const BUSY_PAUSE_MS = 500;
const PAUSE_MS = 3000;
const HOOK_PARTS = "#hook-state, #hook-buttons";
const newSecret = document.getElementById("new-secret");
let timer;

async function watchSyncs() {
  const isIdle = !document.hidden && getSelection().isCollapsed && !document.querySelector("[aria-busy], #syncs :active");
  if (isIdle) await refresh("#syncs");
  watchLater();
}

function watchLater() {
  clearTimeout(timer);
  const isBusy = document.querySelector("[data-sync=running], [data-sync=queued]");
  timer = setTimeout(watchSyncs, isBusy ? BUSY_PAUSE_MS : PAUSE_MS);
}

function showSecret(secret) {
  newSecret.querySelector(".code code").textContent = secret ?? "";
  newSecret.hidden = !secret;
  newSecret.toggleAttribute("data-unsaved", Boolean(secret));
  return refresh(HOOK_PARTS);
}

const actions = {
  async sync(button, url) {
    await send(button, "POST", `${url}/sync`);
    await refresh("#syncs");
    watchLater();
  },
  async removeSecret(button, url) {
    if (await send(button, "DELETE", `${url}/secret`)) await showSecret(null);
  },
  async remove(button, url) {
    if (await send(button, "DELETE", url)) location.assign("/settings");
  },
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]");
  if (button) actions[button.dataset.action](button, urlOf(button.dataset.project));
});

document.getElementById("secret")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const url = `${urlOf(form.dataset.project)}/secret`;
  const answer = await send(form.querySelector("button"), "POST", url, Object.fromEntries(new FormData(form)));
  if (!answer) return;
  form.reset();
  await showSecret(answer.secret);
});

// Behind a proxy, only the browser knows the server's address.
const hook = document.querySelector("#hook-url code");
if (hook) hook.textContent = location.origin + hook.textContent.trim();

if (document.getElementById("syncs")) watchLater();

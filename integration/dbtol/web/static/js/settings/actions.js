// Asks the server for a change, and says how it went beside the button.

import { isSwapping, swap } from "../swap.js";

export const urlOf = (name) => `/settings/projects/${encodeURIComponent(name)}`;

/** `lines` are pairs of a level and a text. */
export function say(place, lines) {
  const notices = document.getElementById("notices").content;
  const made = lines.map(([level, text]) => {
    const notice = notices.querySelector(`.notice.${level}`).cloneNode(true);
    const parts = text.split("`").map((part, index) => (index % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part));
    notice.querySelector("span").replaceChildren(...parts);
    return notice;
  });
  place.replaceChildren(...made);
  if (made.length) place.scrollIntoView({ block: "nearest" });
}

export const outcome = (done, warnings) => [["healthy", done], ...warnings.map((text) => ["caution", text])];

export function placeFor(button) {
  const part = button.closest("[data-says]");
  return [...part.querySelectorAll(".said")].find((each) => each.closest("[data-says]") === part);
}

/** Gives the answer, or null if the user thought better of it or it failed. */
export async function send(button, method, url, body) {
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return null;
  const place = placeFor(button);
  say(place, []);
  button.disabled = true;
  button.ariaBusy = "true";
  try {
    const headers = { accept: "application/json", "content-type": "application/json" };
    const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
    const answer = await response.json();
    if (response.ok) return answer;
    say(place, [["degraded", answer.hint ? `${answer.error}. ${answer.hint}` : answer.error]]);
  } catch {
    say(place, [["degraded", "The server does not answer."]]);
  } finally {
    button.disabled = false;
    button.ariaBusy = null;
  }
  return null;
}

/** Replaces some parts with what the server has now. A later swap would overtake one that is under way. */
export async function refresh(only) {
  while (isSwapping()) await new Promise((resolve) => setTimeout(resolve, 50));
  await swap(location.href, { only, entry: null });
}

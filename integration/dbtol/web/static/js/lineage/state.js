// The lineage page's parameters, in the URL.

import { queryOf } from "../requests.js";

const fields = queryOf(document.getElementById("selection"));
const scope = { project: fields.get("project"), environment: fields.get("environment") };

export const state = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** A URL in this project and environment, without the empty parameters. */
export function scoped(path, parameters = {}) {
  return `${path}?${new URLSearchParams(Object.entries({ ...scope, ...parameters }).filter(([, value]) => value))}`;
}

/** `entry` is "push" for a step that the Back button should undo. */
export function change(changes, entry = "replace") {
  const now = Object.fromEntries(new URLSearchParams(location.search));
  history[`${entry}State`](null, "", scoped(location.pathname, { ...now, ...changes }));
}

// What every page does.

import "./copy.js";
import "./live.js";
import "./names.js";
import "./search.js";
import "./swap.js";
import "./times.js";

document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  // The server reads it, so that the next page starts in the right colours.
  document.cookie = `dbt_ol_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
  document.dispatchEvent(new Event("themechange"));
});

// A browser may keep a whole page for Back, whatever its headers say, and the session may have ended since.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted || !document.querySelector("[action='/logout']")) return;
  document.body.replaceChildren();
  location.reload();
});

function closeDropdowns(except) {
  for (const open of document.querySelectorAll(".dropdown[open]")) open.open = open.contains(except);
}

document.addEventListener("click", (event) => closeDropdowns(event.target));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeDropdowns(null));

// What every page of an export does. Modules that are not in this folder are the server's.

import "./shared.js";
import "./main.js";
import "./offline_graphs.js";
import "./offline_search.js";

// A page on a disk has no cookies.
const THEME = "dbt_ol_theme";
const { dataset } = document.documentElement;
if (localStorage.getItem(THEME)) dataset.theme = localStorage.getItem(THEME);
document.addEventListener("themechange", () => localStorage.setItem(THEME, dataset.theme));

// Searches data/search.js in the browser. It follows the server's queries/text_search.py.

import { load, root } from "./data.js";

const SUGGESTIONS = 12;
const RESULTS = 50;
const KINDS = ["model", "source", "seed", "snapshot", "exposure"];
const MINOR_KINDS = ["test", "unit_test", "macro"];
const FILLERS = "a an and by each for in of on per the to with".split(" ");
const PERIODS = [["hour", "hourly"], ["day", "daily"], ["week", "weekly"], ["month", "monthly"], ["year", "yearly"]];
const ALIKE = new Map([...PERIODS, ...PERIODS.map(([noun, adjective]) => [adjective, noun])]);
let index;

function entryOf([file, name, kind, health, summary, text, columns, filed, table]) {
  const about = columns.map(([column, words]) => `${name}.${column} ${table}.${column} ${words}`);
  const all = [name, summary, text, filed, ...about].join("\n").toLowerCase();
  return { file, name, kind, health, summary, columns, filed, all, label: name.toLowerCase() };
}

function wordsOf(text) {
  const words = [...new Set(text.toLowerCase().split(/\s+/).filter(Boolean))];
  return words.every((word) => FILLERS.includes(word)) ? words : words.filter((word) => !FILLERS.includes(word));
}

/** `text` is in lower case. */
function holds(text, word) {
  const singular = word.length > 4 ? word.replace(/(?<!s)s$/, "") : word;
  return text.includes(singular) || (ALIKE.has(word) && text.includes(ALIKE.get(word)));
}

/** Lower is better: the whole name, then no test or macro, then where the words are, then models. */
function rank({ label, kind, filed, summary }, words) {
  const named = wordsOf(label.replaceAll("_", " "));
  const isExact = label === words.join(" ") || (named.length === words.length && named.every((each) => words.includes(each)));
  const places = [[4, label], [2, filed.toLowerCase()], [1, summary.toLowerCase()]];
  const distance = words.reduce((sum, word) => sum + 4 - (places.find(([, text]) => holds(text, word))?.[0] ?? 0), 0);
  const parts = [!isExact, MINOR_KINDS.includes(kind), distance, KINDS.includes(kind) ? KINDS.indexOf(kind) : KINDS.length, label.length];
  return parts.reduce((sum, part) => sum * 1000 + part, 0);
}

/** Those that hold every word or, if none does, the most words and at least half. */
function closest(entries, words) {
  const held = entries.map(({ all, kind }) => {
    const count = words.filter((word) => holds(all, word)).length;
    return count < words.length && MINOR_KINDS.includes(kind) ? 0 : count;
  });
  const most = held.reduce((a, b) => Math.max(a, b), words.length / 2 || 1);
  return { found: entries.filter((_, place) => held[place] === most), isWhole: most === words.length };
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function icon(name, tone = "") {
  const copy = document.querySelector("svg.icon").cloneNode(true);
  copy.setAttribute("class", `icon ${tone}`);
  copy.firstElementChild.setAttribute("href", `#icon-${name}`);
  return copy;
}

function hit({ file, name, kind, health, summary, columns }, words) {
  const names = ([column, about], word) => holds(`${column} ${about}`.toLowerCase(), word) || word.endsWith(`.${column.toLowerCase()}`);
  const chips = columns
    .filter((column) => words.some((word) => names(column, word)))
    .slice(0, 4)
    .map(([column, , anchor]) => {
      const href = `${root}${file}#${anchor || `column-${column}`}`;
      return element("a", { className: "chip", href }, icon("column"), column);
    });
  const title = element(
    "a",
    { className: "hit-name", href: root + file },
    icon(kind, `kind ${kind}`),
    element("strong", {}, name),
    element("span", { className: "muted clip" }, summary || kind.replace("_", " ")),
    element("span", { className: `badge ${health}` }, icon(health), health),
  );
  const below = chips.length ? [element("div", { className: "hit-columns" }, ...chips)] : [];
  return element("div", { className: "hit" }, title, ...below);
}

async function search(text, most) {
  index ??= load("search").then((rows) => rows.map(entryOf));
  const words = wordsOf(text);
  const { found, isWhole } = closest(await index, words);
  const best = found.map((entry) => [rank(entry, words), entry]).sort(([a], [b]) => a - b).slice(0, most);
  const parts = best.map(([, entry]) => hit(entry, words));
  if (found.length && !isWhole) parts.unshift(element("p", { className: "muted padded" }, "Nothing holds every word. These come closest."));
  if (found.length > most) parts.push(element("p", { className: "muted padded" }, `The best ${most} of ${found.length}`));
  return element("div", {}, ...(parts.length ? parts : [element("div", { className: "empty" }, "Nothing matches")])).innerHTML;
}

// The server's search.js asks for its suggestions in this way, and nothing else in an export fetches.
window.fetch = async (url) => new Response(await search(new URL(url, location).searchParams.get("q"), SUGGESTIONS));

const results = document.getElementById("hits");
if (results) {
  const text = new URLSearchParams(location.search).get("q") ?? "";
  document.getElementById("search").value = text;
  search(text, RESULTS).then((html) => (results.innerHTML = html));
}

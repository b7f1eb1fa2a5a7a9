// The tree of resources: loads its pages as they come into sight, and opens a resource beside it.

import { isPlainClick, latestOnly } from "./requests.js";
import { swap } from "./swap.js";

const sight = new IntersectionObserver((seen) => seen.forEach((each) => each.isIntersecting && loadMore(each.target)));

async function loadMore(button) {
  if (button.disabled) return;
  const hadFocus = button === document.activeElement;
  const item = button.parentElement;
  button.disabled = true;
  const answer = await latestOnly()(button.dataset.more);
  button.disabled = false;
  if (!answer?.ok || !item.isConnected) return;
  item.insertAdjacentHTML("afterend", answer.text);
  if (hadFocus) item.nextElementSibling?.firstElementChild.focus();
  item.remove();
  watch();
}

function watch() {
  sight.disconnect();
  for (const button of document.querySelectorAll("[data-in-sight]")) sight.observe(button);
}

document.querySelector(".tree").addEventListener("click", async (event) => {
  if (event.target.matches("[data-more]")) return loadMore(event.target);
  const link = event.target.closest("li > a");
  if (!link || !isPlainClick(event)) return;
  event.preventDefault();
  document.querySelector(".tree [aria-current]")?.removeAttribute("aria-current");
  link.setAttribute("aria-current", "page");
  await swap(link.href, { only: "#pane" });
  document.getElementById("pane").scrollTop = 0;
});

document.addEventListener("swapped", watch);
document.querySelector(".tree [aria-current]")?.scrollIntoView({ block: "center" });
watch();

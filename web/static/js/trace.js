// Choosing a step of a trace shows it beside the list, which keeps its place.
import { fetchPage, on } from "./dom.js";

let latest;

async function choose(link) {
  latest = link;
  document.querySelector("[data-step][aria-current]")?.removeAttribute("aria-current");
  link.setAttribute("aria-current", "true");
  try {
    const page = await fetchPage(link.href);
    if (link !== latest) return;
    const pane = page.getElementById("step");
    document.getElementById("step").replaceWith(pane);
    history.replaceState(null, "", link.href);
    pane.scrollIntoView({ block: "nearest" });
  } catch {
    location.assign(link.href);
  }
}

on("click", "a[data-step]", (link, event) => {
  if (event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  choose(link);
});

on("keydown", "a[data-step]", (link, event) => {
  const row = link.parentElement;
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key]?.firstElementChild;
  if (!next) return;
  event.preventDefault();
  next.focus();
  choose(next);
});

document.querySelector("[data-step][aria-current]")?.scrollIntoView({ block: "nearest" });

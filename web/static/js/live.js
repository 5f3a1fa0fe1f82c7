// While the page holds a `data-live` element, fetches it again and swaps the parts that have `data-refreshed` and an id.
import { announce, fetchPage } from "./dom.js";
import { hasUnsaved } from "./forms.js";

function isInUse(part) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && part.contains(selection.anchorNode);
  return (
    isSelected ||
    hasUnsaved(part) ||
    part.querySelector("dialog[open], .menu[open], :is(input, select, textarea):focus")
  );
}

/** What a person unfolded or folded stays so. */
function keepFolds(part, fresh) {
  const key = (fold) => fold.querySelector("summary").textContent;
  const folds = [...part.querySelectorAll("details")];
  for (const [index, fold] of fresh.querySelectorAll("details").entries()) {
    if (folds[index] && key(folds[index]) === key(fold)) fold.open = folds[index].open;
  }
}

function swap(part, fresh) {
  const focusable = "a, button, summary";
  const focused = [...part.querySelectorAll(focusable)].indexOf(document.activeElement);
  part.replaceWith(fresh);
  fresh.querySelectorAll(focusable)[focused]?.focus({ preventScroll: true });
  announce(fresh);
}

/** Resolves to whether a part that is in use was left behind. */
async function refresh() {
  const address = location.href;
  const page = await fetchPage(address);
  if (address !== location.href) return true;
  let isBehind = false;
  for (const part of document.querySelectorAll("[data-refreshed]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh) continue;
    keepFolds(part, fresh);
    if (fresh.isEqualNode(part)) continue;
    if (isInUse(part)) isBehind = true;
    else swap(part, fresh);
  }
  return isBehind;
}

let isBehind = false;

async function tick() {
  const live = document.querySelector("[data-live]");
  if ((live || isBehind) && !document.hidden) isBehind = await refresh().catch(() => true);
  setTimeout(tick, 1000 * (Number(live?.dataset.live) || 1));
}

setTimeout(tick, 700);

// A part that is slow to work out is fetched after the page is drawn.
for (const placeholder of document.querySelectorAll("[data-include]")) {
  fetchPage(placeholder.dataset.include).then(
    (page) => placeholder.replaceWith(...page.body.children),
    () => placeholder.replaceChildren("This could not be loaded. Reload the page to try again."),
  );
}

// While the page holds a `data-live` element, fetches it again and swaps the parts that have `data-refreshed` and an id.
// A badge that says "running" inside such a part does the same.
import { announce, fetchPage } from "./dom.js";
import { hasUnsaved } from "./forms.js";

function isInUse(part) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && part.contains(selection.anchorNode);
  return (
    isSelected ||
    hasUnsaved(part) ||
    part.ariaBusy ||
    part.querySelector("[aria-busy], dialog[open], .menu[open], :is(input, select, textarea):focus")
  );
}

/** What an element is about, whatever its place: its own id, or what it does in the nearest element that has one. */
function identityOf(element) {
  const { api, body, opens } = element.dataset;
  const title = element.querySelector(":scope > summary") ?? element;
  const isNamed = element.id || (element.matches("summary") && element.parentElement.id);
  const purpose = isNamed ? "" : (api ?? opens ?? element.getAttribute("href") ?? title.ariaLabel ?? title.textContent);
  return JSON.stringify([element.closest("[id]").id, element.tagName, purpose, body]);
}

/** The elements that match, by identity. Only those that are alike in every way are told apart by their order. */
function identified(part, selector) {
  const [found, counts] = [new Map(), new Map()];
  for (const element of part.querySelectorAll(selector)) {
    const identity = identityOf(element);
    counts.set(identity, (counts.get(identity) ?? 0) + 1);
    found.set(`${identity} ${counts.get(identity)}`, element);
  }
  return found;
}

/** What a person unfolded or folded stays so. */
function keepFolds(part, fresh) {
  const folds = identified(part, "details");
  for (const [identity, fold] of identified(fresh, "details")) fold.open = folds.get(identity)?.open ?? fold.open;
}

function swap(part, fresh) {
  const focusable = "a, button, summary";
  const [focused] = [...identified(part, focusable)].find(([, element]) => element === document.activeElement) ?? [];
  part.replaceWith(fresh);
  if (focused) identified(fresh, focusable).get(focused)?.focus({ preventScroll: true });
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
  const running = document.querySelector("[data-refreshed] [data-running]");
  if ((live || running || isBehind) && !document.hidden) isBehind = await refresh().catch(() => true);
  setTimeout(tick, 1000 * (Number(live?.dataset.live) || (running && !live ? 2 : 1)));
}

setTimeout(tick, 700);

// A part that is slow to work out is fetched after the page is drawn.
for (const placeholder of document.querySelectorAll("[data-include]")) {
  fetchPage(placeholder.dataset.include).then(
    (page) => placeholder.replaceWith(...page.body.children),
    () => placeholder.replaceChildren("This could not be loaded. Reload the page to try again."),
  );
}

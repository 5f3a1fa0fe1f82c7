// Small helpers over the DOM.

/** Handles an event on whatever matches `selector`, now or later. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

/** Children that are strings become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** An element's `dataset`. On a form, a field of that name would hide it. */
export function dataOf(source) {
  return Reflect.get(HTMLElement.prototype, "dataset", source);
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `/static/icons.svg#${name}`);
  svg.setAttribute("class", "icon");
  svg.append(use);
  return svg;
}

export async function fetchPage(url) {
  const response = await fetch(url);
  if (!response.ok || response.redirected) throw new Error(`${url} answered ${response.status}`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/** Tells the other modules that `parent` has new content. */
export function announce(parent) {
  parent.dispatchEvent(new Event("page:changed", { bubbles: true }));
}

let toastTimer;

export function toast(message) {
  const box = document.getElementById("toast");
  box.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), 4000);
}

/** A plain table to look at. A cell is a node, or a JSON value. */
export function preview(headings, rows) {
  const shown = (cell) => (cell instanceof Node || typeof cell === "string" ? cell : JSON.stringify(cell ?? ""));
  const cellOf = (cell) => element("td", { className: cell instanceof Node ? "fit" : "clip" }, shown(cell ?? "–"));
  const head = element("tr", {}, ...headings.map((heading) => element("th", {}, heading)));
  const body = rows.map((cells) => element("tr", {}, ...cells.map(cellOf)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
}

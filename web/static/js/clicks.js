// The second click of a double click must not act on whatever the first one brought under the pointer.
// So such controls rest for a moment: those of the page that follows a write, and those of a dialog.
const REST_MS = 1000;
const WRITERS = "button[data-api], form[data-api]:not(dialog *) :is(button:not([type=button]), [data-on-change] input)";

let lastClick = { timeStamp: -Infinity };
const restsUntil = sessionStorage.getItem("wrote") ? performance.now() + REST_MS : 0;
sessionStorage.removeItem("wrote");

function rest(controls, until) {
  const duration = until - performance.now();
  if (duration <= 0) return;
  for (const control of controls) control.ariaDisabled = "true";
  setTimeout(() => controls.forEach((control) => (control.ariaDisabled = null)), duration);
}

/** Call it before leaving for the page that shows what a write did. */
export function restNextPage() {
  sessionStorage.setItem("wrote", "yes");
}

/** Call it when `parent` has just appeared. */
export function restUnderPointer(parent) {
  const { clientX: x, clientY: y, timeStamp } = lastClick;
  const isUnder = ({ left, right, top, bottom }) => x >= left - 8 && x <= right + 8 && y >= top - 8 && y <= bottom + 8;
  const buttons = [...parent.querySelectorAll("button")].filter((button) => isUnder(button.getBoundingClientRect()));
  rest(buttons, timeStamp + REST_MS);
}

function onClick(event) {
  if (event.target.closest?.("[aria-disabled=true]")) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else if (event.detail) lastClick = event;
}

document.addEventListener("click", onClick, { capture: true });
document.addEventListener("page:changed", ({ target }) => rest(target.querySelectorAll(WRITERS), restsUntil));
rest(document.querySelectorAll(WRITERS), restsUntil);

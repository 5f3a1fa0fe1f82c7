// Dialogs, and the drawer, whose address can be shared.
import { restUnderPointer } from "./clicks.js";
import { announce, fetchPage, on } from "./dom.js";
import { isEdited } from "./fields.js";

export function show(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  dialog.querySelector("form :is(input:not([type=hidden]), select, textarea):not(.drawer *)")?.focus();
  announce(dialog);
  restUnderPointer(dialog);
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

export async function ask(question, yes) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").replaceChildren(...[question].flat());
  Object.assign(dialog.querySelector("[value=yes]"), { textContent: yes ?? "", hidden: !yes });
  return (await show(dialog)) === "yes";
}

export function tell(message) {
  return ask(message);
}

export function reveal(secret) {
  document.getElementById("revealed").value = secret;
  return show(document.getElementById("reveal"));
}

async function showDrawer() {
  const drawer = document.getElementById("open-drawer");
  if (!drawer) return;
  drawer.oncancel = (event) => {
    if (event.target !== drawer) return;
    event.preventDefault();
    close(drawer);
  };
  await show(drawer);
  if (drawer.isConnected) history.replaceState(null, "", drawer.dataset.back);
}

async function loadDrawer(url) {
  try {
    const page = await fetchPage(url);
    document.getElementById("drawer").replaceWith(page.getElementById("drawer"));
    history.replaceState(null, "", url);
    showDrawer();
  } catch {
    location.assign(url);
  }
}

/** A dialog keeps what was typed, but the next drawer takes this one's place. */
async function close(dialog) {
  const isAtRisk = dialog.matches(".drawer") && [...dialog.querySelectorAll("input, select, textarea")].some(isEdited);
  if (!isAtRisk || (await ask("Close without saving your changes?", "Close"))) dialog.close();
}

on("click", "[data-opens]", (button) => show(document.getElementById(button.dataset.opens)));
on("click", "[data-closes]", (button) => close(button.closest("dialog")));
on("click", "a[data-drawer]", (link, event) => {
  if (event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  loadDrawer(link.href);
});
on("mousedown", ".drawer", (drawer, event) => {
  if (event.detail > 1) return; // The double click that opened it.
  if (event.target === drawer && event.clientX < drawer.getBoundingClientRect().left) close(drawer);
});
showDrawer();

// What every page loads.
import "./forms.js";
import "./live.js";
import "./record.js";
import "./versions.js";
import { dataOf, on } from "./dom.js";

function closeMenus(but) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu === but;
}

document.addEventListener("click", (event) => closeMenus(event.target.closest(".menu > summary")?.parentElement));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus());

on("click", "tr:has(.row-link)", (row, event) => {
  const isPlainClick = !event.target.closest("a, button, input, label, details, dialog") && getSelection().isCollapsed;
  if (isPlainClick) row.querySelector(".row-link").click();
});

on("change", "form[data-selection]", (form, { target }) => {
  const boxes = [...form.querySelectorAll("[name=ids]")];
  if (target.name === "_all") for (const box of boxes) box.checked = target.checked;
  const count = boxes.filter((box) => box.checked).length;
  form.elements._all.checked = count === boxes.length;
  const { verb, noun } = dataOf(form);
  const textContent = count ? `${verb} ${count} ${noun}${count === 1 ? "" : "s"}` : `${verb} the selected`;
  Object.assign(form.querySelector("button"), { disabled: !count, textContent });
});

on("click", "[data-copy]", async (button) => {
  const field = document.getElementById(button.dataset.copy);
  field.select();
  // Over plain HTTP there is no clipboard, and the selection is left to be copied by hand.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(field.value);
  button.textContent = "Copied";
});

for (const field of document.querySelectorAll("[data-own-time-zone]")) {
  field.defaultValue = Intl.DateTimeFormat().resolvedOptions().timeZone;
}

on("click", "[data-switch-theme]", () => {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  document.cookie = `theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

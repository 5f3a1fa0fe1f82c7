// "Each test runs" holds for every button that runs tests, on the page and in its drawer.
import { on } from "./dom.js";

let repeats = Number(document.querySelector("[data-repeats]")?.value ?? 1);

function showRepeats() {
  for (const select of document.querySelectorAll("[data-repeats]")) select.value = repeats;
}

on("change", "[data-repeats]", (select) => {
  repeats = Number(select.value);
  showRepeats();
});
on("api:request", "[data-runs-tests]", (_, event) => (event.detail.body.repeats = repeats));
document.addEventListener("page:changed", showRepeats);

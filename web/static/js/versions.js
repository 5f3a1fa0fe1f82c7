// A page has the fields of one version only. When another is picked, they come from the same page as drawn for that one.
import { announce, fetchPage, on } from "./dom.js";

on("change", "[data-picks-version]", async (picker) => {
  const [version, address] = [picker.value, new URL(location)];
  const parts = [...picker.form.querySelectorAll("[data-of-version]")];
  // At once, so that the form never sends one version's values for another.
  for (const part of parts) part.replaceChildren();
  address.searchParams.set("version", version);
  const page = await fetchPage(address).catch(() => null);
  if (picker.value !== version) return;
  for (const part of parts) {
    const drawn = page?.querySelector(`[data-of-version="${part.dataset.ofVersion}"]`);
    part.replaceChildren(...(drawn?.childNodes ?? ["This version's fields could not be loaded. Pick it again."]));
    announce(part);
  }
});

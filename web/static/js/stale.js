// A save that rests on a stale read is refused. This shows what has changed, and asks whether to save over it.
import { show } from "./dialogs.js";
import { element } from "./dom.js";
import { isObject } from "./json.js";

const isNested = (value) => isObject(value) || Array.isArray(value);

/** `[path, before, current]` for each of the smallest parts in which two values differ. */
function differences(path, before, current) {
  if (isNested(before) && isNested(current) && Array.isArray(before) === Array.isArray(current)) {
    const keys = new Set([...Object.keys(before), ...Object.keys(current)]);
    const part = (value, key) => (Object.hasOwn(value, key) ? value[key] : undefined);
    return [...keys].flatMap((key) => differences(`${path}.${key}`, part(before, key), part(current, key)));
  }
  return JSON.stringify(before) === JSON.stringify(current) ? [] : [[path, before, current]];
}

function cell(value) {
  if (value === undefined || value === null) return element("td", { className: "muted" }, "Nothing");
  return element("td", { className: "prose" }, typeof value === "string" ? value : JSON.stringify(value, null, 2));
}

/** `read` holds the fields as the page had them. Resolves to whether the person chose to go ahead. */
export async function confirmChanges({ changes, etag }, read, label) {
  const dialog = document.importNode(document.getElementById("stale-template").content, true).firstElementChild;
  const rows = changes
    .flatMap(({ field, before = read?.[field], current }) => differences(field, before, current))
    .map(([path, before, current]) => element("tr", {}, cell(path), cell(before), cell(current)));
  dialog.querySelector("tbody").replaceChildren(...rows);
  dialog.querySelector(".table").hidden = !rows.length;
  dialog.querySelector("[data-removed]").hidden = etag !== null;
  dialog.querySelector("[value=yes]").textContent = `${label?.trim() || "Save"} anyway`;
  document.body.append(dialog);
  const answer = await show(dialog);
  dialog.remove();
  return answer === "yes";
}

// Reads a form's fields into a JSON body, and shows problems beside them.
import { Problem } from "./api.js";
import { announce, element, on } from "./dom.js";
import { parse, parseLoosely, parsePairs } from "./json.js";

const READERS = {
  text: (text) => text,
  number: (text) => Number(text),
  json: parse,
  loose: parseLoosely,
  pairs: parsePairs,
  list: (text) =>
    text
      .split(/[,\n]/)
      .map((part) => part.trim())
      .filter(Boolean),
};
const WHEN_EMPTY = { null: null, text: "" };

function controlsOf(form) {
  const controls = [...form.querySelectorAll(":is(input, select, textarea)[name]")];
  return controls.filter((control) => !control.matches(":disabled") && !control.closest("[hidden]"));
}

/** A name is a dotted path, or a JSON list when a key may hold a dot. `#` is its row's number, `*` its row's `_key`. */
function pathOf(control) {
  if (control.name.startsWith("[")) return JSON.parse(control.name);
  const row = control.closest("[data-row]");
  const index = row && [...row.parentElement.querySelectorAll(":scope > [data-row]")].indexOf(row);
  return control.name.split(".").map((key) => {
    if (key === "*") return row.querySelector("[name=_key]").value;
    if (key === "#") return index;
    return /^\d+$/.test(key) ? Number(key) : key;
  });
}

function valueOf(control, earlier) {
  if (control.type === "checkbox" && !control.hasAttribute("value")) return control.checked;
  if (control.type === "radio" && !control.checked) return undefined;
  if (control.value === "") return WHEN_EMPTY[control.dataset.empty];
  const value = READERS[control.dataset.kind ?? (control.type === "number" ? "number" : "text")](control.value);
  return control.type === "checkbox" ? [...(earlier ?? []), ...(control.checked ? [value] : [])] : value;
}

export function put(body, path, value) {
  let parent = body;
  for (const [index, key] of path.slice(0, -1).entries()) {
    parent = parent[key] ??= typeof path[index + 1] === "number" ? [] : Object.create(null);
  }
  parent[path.at(-1)] = value;
}

/** Fields whose name starts with `_` only steer the form, and `data-if-changed` ones count only once edited. */
export function readFields(form, body = {}) {
  for (const control of controlsOf(form)) {
    const isUntouched = "ifChanged" in control.dataset && !isEdited(control);
    if (control.name.startsWith("_") || control.type === "file" || isUntouched) continue;
    const path = pathOf(control);
    try {
      const value = valueOf(
        control,
        path.reduce((parent, key) => parent?.[key], body),
      );
      if (value !== undefined) put(body, path, value);
    } catch (error) {
      const message = error instanceof SyntaxError ? `This is not valid JSON: ${error.message}` : error.message;
      throw new Problem(message, [{ field: path.join("."), message }]);
    }
  }
  return body;
}

export function isEdited(control) {
  if (control.options)
    return (
      control.selectedIndex !==
      Math.max(
        0,
        [...control.options].findIndex((o) => o.defaultSelected),
      )
    );
  if (["checkbox", "radio"].includes(control.type)) return control.checked !== control.defaultChecked;
  return control.value !== control.defaultValue.replace(/\r\n?/g, "\n");
}

export function clearProblems(form) {
  for (const note of form.querySelectorAll(".problem:not([data-problem])")) note.remove();
  for (const note of form.querySelectorAll("[data-problem]")) note.replaceChildren();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}

/** The control that holds `field`, or that holds the value which `field` is a part of, or else its first part. */
function controlFor(form, field) {
  const fieldOf = (control) => control.dataset.field ?? pathOf(control).join(".");
  const controls = [...controlsOf(form), ...form.querySelectorAll("[data-field]")];
  const control = controls.find((each) => each.type !== "hidden" && `${field}.`.startsWith(`${fieldOf(each)}.`));
  if (!control) return [controls.find((each) => each.type !== "hidden" && fieldOf(each).startsWith(`${field}.`)), ""];
  return [control, field.slice(fieldOf(control).length + 1)];
}

export function showProblem(form, problem) {
  const unplaced = problem.errors?.length ? [] : [problem.message];
  for (const { field, message } of problem.errors ?? []) {
    const [control, part] = controlFor(form, field);
    if (!control) {
      unplaced.push(problem.errors.length === 1 ? problem.message : `${field}: ${message}`);
      continue;
    }
    const note = element("p", { className: "problem", role: "alert" }, part ? `${part}: ${message}` : message);
    (control.closest(".field") ?? control.parentElement).append(note);
    control.setAttribute("aria-invalid", "true");
    control.closest("details")?.setAttribute("open", "");
  }
  const summary = [...form.querySelectorAll("[data-problem]")].at(-1);
  summary.textContent = unplaced.join("\n");
  form.querySelector("[aria-invalid]")?.focus();
  if (unplaced.length) summary.scrollIntoView({ block: "nearest" });
}

/** `data-when="op=a b"` shows an element while the nearest field called `op` has one of those values. */
export function showWhatApplies() {
  for (const part of document.querySelectorAll("[data-when]")) {
    const [name, values] = part.dataset.when.split("=");
    const selector = `:is([name="${name}"], [name$=".${name}"]):not([type="radio"]:not(:checked))`;
    const control = part.closest("[data-row]")?.querySelector(selector) ?? part.closest("form").querySelector(selector);
    part.hidden = !values.split(" ").includes(control.type === "checkbox" ? String(control.checked) : control.value);
  }
  // A browser would refuse to send a form whose required field is hidden, and could not say why.
  for (const control of document.querySelectorAll("[data-when] [required]"))
    control.disabled = !!control.closest("[hidden]");
}

export function addRow(list) {
  const template = list.querySelector(":scope > template");
  template.before(template.content.cloneNode(true));
  announce(list);
  return template.previousElementSibling;
}

on("click", "[data-add-row]", (button) =>
  addRow(button.parentElement).querySelector("input, select, textarea").focus(),
);
on("click", "[data-remove-row]", (button) => {
  const list = button.closest("[data-rows]");
  button.closest("[data-row]").remove();
  list.querySelector(":scope > [data-add-row]").focus();
  list.dispatchEvent(new Event("input", { bubbles: true }));
  announce(list);
});
document.addEventListener("change", showWhatApplies);
document.addEventListener("page:changed", showWhatApplies);
showWhatApplies();

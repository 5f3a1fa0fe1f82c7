// Reads a form's fields into a JSON body, and shows problems beside them.
import { Problem } from "./api.js";
import { announce, element, on } from "./dom.js";
import { parse, parseLoosely, parseNumber, parsePairs, parseUntyped } from "./json.js";

const READERS = {
  text: (text) => text,
  number: (text) => Number(text),
  decimal: parseNumber,
  json: parse,
  untyped: parseUntyped,
  loose: parseLoosely,
  pairs: parsePairs,
  lines: (text) => partsOf(text, "\n"),
  values: (text) => partsOf(text, "\n").map(parseLoosely),
  passages: (text) => partsOf(text, /^-{3,}\s*$/m),
  list: (text) => partsOf(text, /[,\n]/),
};
const NEEDS_A_NUMBER = "Write a number. To have no value here, use Edit as JSON.";
const WHEN_EMPTY = { null: null, text: "" };

function partsOf(text, separator) {
  return text
    .split(separator)
    .map((part) => part.trim())
    .filter(Boolean);
}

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
  if (control.value === "" && control.dataset.empty === "refused") throw new Error(NEEDS_A_NUMBER);
  if (control.value === "") return WHEN_EMPTY[control.dataset.empty];
  const value = READERS[control.dataset.kind ?? (control.type === "number" ? "number" : "text")](control.value);
  return control.type === "checkbox" ? [...(earlier ?? []), ...(control.checked ? [value] : [])] : value;
}

export function put(body, path, value) {
  let parent = body;
  for (const [index, key] of path.slice(0, -1).entries()) {
    // A ticked box gives way to the fields that say more about it.
    if (parent[key] === true) delete parent[key];
    parent = parent[key] ??= typeof path[index + 1] === "number" ? [] : Object.create(null);
  }
  parent[path.at(-1)] = value;
}

function whyUnreadable(control, error) {
  if (!(error instanceof SyntaxError)) return error.message;
  return `This is not valid JSON: ${error.message}`;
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
      const message = whyUnreadable(control, error);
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

function placeOfProblem(control) {
  return control.closest(".field") ?? control.parentElement;
}

/** The API words a problem to follow a field's name, or by the value's type. Beside the field it is a sentence. */
function asSentence(message) {
  const worded = message
    .replace(/^(String|Input|List|Dictionary|Value) should/, "It should")
    .replace(/^(?=(must|needs|cannot|is|has) )/, "It ")
    .replace(" after validation", "");
  return /[a-z\d]$/i.test(worded) && worded !== message ? `${worded}.` : worded;
}

/** A refusal's words, with a link for each experiment that it names and for the page that the reply points to. */
export function withLinks(message, reply) {
  const home = `/e/${encodeURIComponent(document.documentElement.dataset.environment)}`;
  const parts = message.split(/\b(exp_[0-9a-f]{12})(?![\w-])/).map((part, index, all) => {
    if (index % 2 === 0) return part;
    const label = all[index - 1].endsWith(" in ") ? "an earlier run" : part;
    return element("a", { href: `${home}/experiments/${part}` }, label);
  });
  return reply?.see ? [...parts, " ", element("a", { href: home + reply.see.page }, reply.see.label)] : parts;
}

/** For a problem that no control holds. A whole sentence stands alone; any other needs its field, in words. */
function withSubject(field, message) {
  if (/^(The|There|No|Nothing|An?) .*\.$/s.test(message)) return message;
  const words = field.replace(/\.(\d+)/g, (_, index) => ` ${Number(index) + 1}`).replaceAll(".", ", ");
  return `${words[0].toUpperCase()}${words.slice(1).replaceAll("_", " ")}: ${asSentence(message)}`;
}

export function showProblem(form, problem) {
  const unplaced = problem.errors?.length ? [] : [problem.message];
  for (const { field, message } of problem.errors ?? []) {
    const [control, part] = controlFor(form, field);
    if (!control) {
      unplaced.push(withSubject(field, message));
      continue;
    }
    const text = part ? `${part}: ${message}` : asSentence(message);
    const note = element("p", { className: "problem", role: "alert" }, ...withLinks(text, problem.reply));
    placeOfProblem(control).append(note);
    control.setAttribute("aria-invalid", "true");
    control.closest("details")?.setAttribute("open", "");
  }
  const summary = [...form.querySelectorAll("[data-problem]")].at(-1);
  summary.replaceChildren(...(unplaced.length ? withLinks(unplaced.join("\n"), problem.reply) : []));
  form.querySelector("[aria-invalid]")?.focus();
  (unplaced.length ? summary : form.querySelector(".problem:not(:empty)"))?.scrollIntoView({ block: "nearest" });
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
// A problem goes once its field is edited.
on("input", "[aria-invalid]", (control) => {
  control.removeAttribute("aria-invalid");
  for (const note of placeOfProblem(control).querySelectorAll(":scope > .problem")) note.remove();
});
document.addEventListener("change", showWhatApplies);
document.addEventListener("page:changed", showWhatApplies);
showWhatApplies();

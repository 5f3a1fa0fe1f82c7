// "Edit as JSON": what was typed goes along, from the fields to the JSON and back.
import { Problem } from "./api.js";
import { dataOf, on } from "./dom.js";
import { clearProblems, readFields, showProblem, showWhatApplies } from "./fields.js";
import { editable, parse } from "./json.js";

const written = (value) => (value === null ? "" : JSON.stringify(value));
const WRITERS = { text: (value) => value ?? "", json: written, decimal: written, untyped: editable };
const NEEDS_JSON = "A field was added, removed or given another type, so this stays JSON. You can save it as it is.";

function show(editor, asJson) {
  editor.querySelector("[type=checkbox]").checked = asJson;
  showWhatApplies();
}

function at(value, path) {
  return path.reduce((parent, key) => parent?.[key], value) ?? null;
}

function read(editor, asJson) {
  show(editor, asJson);
  return at(readFields(editor, parse(dataOf(editor.form).body)), JSON.parse(editor.dataset.record));
}

/** A number that was emptied shows as null, which can then be saved on purpose. */
function readLeniently(editor) {
  const numbers = editor.querySelectorAll("[data-empty=refused]");
  for (const control of numbers) control.dataset.empty = "null";
  try {
    return read(editor, false);
  } finally {
    for (const control of numbers) control.dataset.empty = "refused";
  }
}

function toJson(editor) {
  const value = readLeniently(editor);
  editor.querySelector("[data-whole]").value = value === null ? "" : JSON.stringify(value, null, 2);
  show(editor, true);
}

function toFields(editor) {
  const [value, root] = [read(editor, true), JSON.parse(editor.dataset.record)];
  for (const control of editor.querySelectorAll('[name^="["]:not([data-whole])')) {
    control.value = WRITERS[control.dataset.kind ?? "text"](at(value, JSON.parse(control.name).slice(root.length)));
  }
  if (JSON.stringify(read(editor, false)) !== JSON.stringify(value)) {
    throw new Problem(NEEDS_JSON, [{ field: root.join("."), message: NEEDS_JSON }]);
  }
}

// A value that was not edited is left out, so that it cannot undo another person's edit.
on("api:request", "[data-only-edits]", (form, { target, detail }) => {
  if (target !== form) return;
  for (const [name, value] of Object.entries(parse(dataOf(form).body))) {
    if (JSON.stringify(detail.body[name]) === JSON.stringify(value)) delete detail.body[name];
  }
});

on("change", "[data-record] [type=checkbox]", (box) => {
  const [editor, asJson] = [box.closest("[data-record]"), box.checked];
  clearProblems(box.form);
  try {
    (asJson ? toJson : toFields)(editor);
  } catch (problem) {
    show(editor, !asJson);
    showProblem(box.form, problem);
  }
});

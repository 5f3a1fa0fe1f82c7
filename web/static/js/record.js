// "Edit as JSON": what was typed goes along, from the fields to the JSON and back.
import { Problem } from "./api.js";
import { dataOf, on } from "./dom.js";
import { clearProblems, readFields, showProblem, showWhatApplies } from "./fields.js";
import { editable, parse } from "./json.js";

const WRITERS = { text: String, json: JSON.stringify, loose: editable };
const NEEDS_JSON = "A field was added, removed or given another type, so this stays JSON. You can save it as it is.";

function show(editor, asJson) {
  editor.querySelector("[type=checkbox]").checked = asJson;
  showWhatApplies();
}

function read(editor, asJson) {
  show(editor, asJson);
  return readFields(editor, parse(dataOf(editor.form).body))[editor.dataset.record];
}

function toJson(editor) {
  editor.querySelector("[data-whole]").value = JSON.stringify(read(editor, false), null, 2);
  show(editor, true);
}

function toFields(editor) {
  const value = read(editor, true);
  for (const control of editor.querySelectorAll("[data-if-changed]")) {
    const [, ...path] = JSON.parse(control.name);
    control.value = WRITERS[control.dataset.kind ?? "text"](path.reduce((parent, key) => parent?.[key], value) ?? null);
  }
  if (JSON.stringify(read(editor, false)) !== JSON.stringify(value)) {
    throw new Problem(NEEDS_JSON, [{ field: editor.dataset.record, message: NEEDS_JSON }]);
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

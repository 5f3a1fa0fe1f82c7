// Set up an eval. Everything stays in the browser until Create and run.
import { api, Problem } from "../api.js";
import { dataOf, element, on, preview, toast } from "../dom.js";
import { readFields } from "../fields.js";
import { attempt, leave, markSaved, markUnsaved } from "../forms.js";
import { isObject } from "../json.js";
import { Cases } from "./cases.js";
import { Grid } from "./grid.js";
import { matchColumns } from "./matching.js";

const form = document.getElementById("setup");
const { agent, capability } = dataOf(form);
const agentPath = `/agents/${encodeURIComponent(agent)}`;
const cases = new Cases(JSON.parse(dataOf(form).columns));
const grid = new Grid(document.getElementById("grid"), cases, {
  onPaste: (text, column) => matchColumns(new Blob([text]), cases, addItems, column),
  onChange: countCases,
  undoable,
});
const undo = document.getElementById("undo-cases");

function countCases() {
  const count = cases.filled().length;
  document.getElementById("case-count").textContent = `${count} ${count === 1 ? "case" : "cases"}`;
  document.getElementById("whole-answer").hidden = !cases.wholeAnswer()?.path.length;
  undo.hidden = true;
  if (count) markUnsaved(form);
}

/** The offer to undo goes at the next change, which undoing would lose. */
function undoable(label, change) {
  const restore = cases.checkpoint();
  change();
  grid.draw();
  Object.assign(undo, { textContent: label, hidden: false });
  undo.onclick = () => {
    restore();
    grid.draw();
  };
}

function addItems(items, options) {
  undoable("Undo the import", () => cases.add(items, options));
}

/** A check on one field of the output needs the right answers under that field's name. */
function nameAnswerColumn(checks) {
  const column = cases.wholeAnswer();
  const fields = checks.filter((check) => check.op === "right").map((check) => check.field);
  if (!column || cases.rows.some((row) => isObject(row.cells.get(column)))) return;
  const field = fields.length === 1 ? fields[0] : fields.find((each) => each === column.path.join("."));
  if (!field) return;
  Object.assign(column, { path: field.split("."), isField: true });
  grid.draw();
}

function showChoices() {
  const { checks = [], repeats = 1 } = readFields(form);
  document.getElementById("judge").hidden = !checks.some((check) => check.op === "judge");
  const models = [...form.querySelectorAll("[list=models]:not([hidden] *)")].map((model) => model.value);
  const version = form.elements["experiment.version"].selectedOptions[0].text;
  const line = [version, ...models, `${repeats} ${repeats === 1 ? "repeat" : "repeats"}`];
  document.getElementById("runs-line").textContent = line.join(", ");
}

/** Documents are uploaded only once they are needed. */
async function itemsOf(rows) {
  for (const row of rows.filter((each) => each.document)) {
    const { file, column } = row.document;
    row.cells.set(column, (await api("POST", `/files?${new URLSearchParams({ filename: file.name })}`, file)).id);
    delete row.document;
  }
  try {
    return rows.map((row) => cases.item(row));
  } catch ({ message }) {
    throw new Problem(message, [{ field: "items", message }]);
  }
}

function onSubmit(selector, work) {
  on("submit", selector, (submitted, event) => {
    event.preventDefault();
    attempt(submitted, () => work(submitted));
  });
}

onSubmit("#setup", async () => {
  const body = readFields(form, { capability });
  nameAnswerColumn(body.checks ?? []);
  cases.rows = cases.filled();
  grid.draw();
  const experiment = await api("POST", `${agentPath}/evals`, { ...body, items: await itemsOf(cases.filled()) });
  markSaved(form);
  await leave(form, `${dataOf(form).experiments}/${experiment.id}`);
});

onSubmit("#paste form", (pasted) => {
  pasted.closest("dialog").close();
  matchColumns(new Blob([pasted.elements._rows.value]), cases, (...taken) => {
    pasted.reset();
    addItems(...taken);
  });
});

onSubmit("#fill form", async (filling) => {
  const rows = cases.filled().filter((row) => cases.value(row, "expected") === null);
  if (!rows.length) throw new Problem("No row has an input and an empty answer.");
  const { experiment, checks = [] } = readFields(form);
  nameAnswerColumn(checks);
  const body = readFields(filling, { ...experiment, capability, rows: await itemsOf(rows) });
  let fill = await api("POST", `${agentPath}/fills`, body);
  while (fill.status === "running") {
    filling.querySelector("[data-progress]").textContent = `${fill.summary.finished} of ${rows.length} answered…`;
    fill = await api("GET", `/experiments/${fill.id}?wait=1`);
  }
  filling.querySelector("[data-progress]").replaceChildren();
  const answers = await answersOf(fill);
  const stillEmpty = answers.filter((answer) => cases.value(rows[answer.item_id - 1], "expected") === null);
  for (const answer of stillEmpty) cases.place(rows[answer.item_id - 1], "expected", answer.expected);
  cases.dropUnusedWholes();
  grid.draw();
  const failed = answers.filter((answer) => answer.problem);
  if (failed.length) throw new Problem(`${failed.length} of ${rows.length} got no answer. ${failed[0].problem}`);
  filling.closest("dialog").close();
  toast("Answers filled in. Read them before you go on.");
});

async function answersOf(fill, cursor = "0") {
  const page = await api("GET", `/experiments/${fill.id}/answers?limit=1000&cursor=${cursor}`);
  return page.next ? [...page.items, ...(await answersOf(fill, page.next))] : page.items;
}

let recentRuns = [];

on("click", "[data-opens=recent]", () => {
  const picking = document.querySelector("#recent form");
  attempt(picking, async () => {
    const found = await api("GET", `/runs?${new URLSearchParams({ agent, capability, status: "completed" })}`);
    recentRuns = found.items.filter((run) => run.session === null);
    const box = (run) => element("input", { type: "checkbox", value: run.id, ariaLabel: `Pick ${run.id}` });
    const table = preview(
      ["Pick", "Input", "Output"],
      recentRuns.map((run) => [box(run), run.input, run.output]),
    );
    const none = element("p", { className: "padded muted" }, "This capability has no completed production runs yet.");
    picking.querySelector("[data-runs]").replaceChildren(recentRuns.length ? table : none);
  });
});

onSubmit("#recent form", (picking) => {
  const picked = recentRuns.filter((_, index) => picking.querySelectorAll("input")[index].checked);
  addItems(picked.map((run) => ({ input: run.input, expected: run.output, recorded_holds: run.holds })));
  picking.closest("dialog").close();
});

on("change", "#cases-file", (input) => {
  if (input.files.length) matchColumns(input.files[0], cases, addItems);
  input.value = "";
});

on("change", "#documents", (input) => {
  const [files, { key }] = [[...input.files], input.dataset];
  const rows = cases.add(files.map((file) => ({ input: { [key]: file.name }, metadata: { filename: file.name } })));
  rows.forEach((row, index) => (row.document = { file: files[index], column: cases.column("input", [key]) }));
  grid.draw();
  input.value = "";
});

on("click", "#add-case", () => grid.addRow());
on("click", "[data-add-column]", ({ dataset: { addColumn: side } }) => {
  const [first] = cases.on(side);
  if (!first.path.length) first.path = ["field_1"];
  cases.addColumn(side, [`field_${cases.on(side).length + 1}`]);
  grid.draw();
});
on("input", "#setup", markUnsaved);
on("change", "#setup", showChoices);
on("page:changed", "#setup", showChoices);

cases.addRow();
cases.addRow();
cases.addRow();
grid.draw();
showChoices();

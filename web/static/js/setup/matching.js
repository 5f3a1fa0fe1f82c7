// Pasted rows and files: the server reads them, and the person says where each column goes.
import { api } from "../api.js";
import { show } from "../dialogs.js";
import { element } from "../dom.js";
import { attempt } from "../forms.js";
import { isObject } from "../json.js";
import { SIDES } from "./cases.js";
import { preview } from "./grid.js";

const dialog = document.getElementById("matching");
const form = dialog.querySelector("form");
const targetOf = (column) => [column.side, ...column.path].join(".");
const isSheet = (report) => ["csv", "tsv", "xlsx"].includes(report.format);

function read(file, header, columns) {
  const query = new URLSearchParams({ filename: file.name ?? "", header });
  if (columns) query.set("columns", JSON.stringify(columns));
  return api("POST", `/imports/preview?${query}`, file, { safe: true });
}

/** The grid's only column of a side. One of the input counts once a name or a case has settled its shape. */
function onlyColumn(side, grid, cases) {
  const [column, ...others] = grid.filter((each) => each.side === side);
  if (!column || others.length) return undefined;
  const isSettled = side === "expected" || column.path.length || cases.rows.some((row) => row.cells.has(column));
  return isSettled ? column : undefined;
}

/** Where each column goes at first: to the grid's field of its name or, without a header, to the one at its place. */
function suggest(report, header, grid, cases) {
  const inputs = report.columns.filter(({ to }) => to.split(".")[0] === "input");
  const hasWholeInputs = inputs[0]?.to === "input" && report.rows.some((row) => isObject(row.input));
  const loneInput = isSheet(report) && !hasWholeInputs && inputs.length === 1 && inputs[0].name;
  const fits = report.columns.length <= grid.length;
  return Object.fromEntries(
    report.columns.map(({ name, to }, index) => {
      const named = grid.find((column) => column.path.join(".").toLowerCase() === name.toLowerCase());
      const side = name === loneInput ? "input" : to === "expected" && to;
      const match = header ? (named ?? onlyColumn(side, grid, cases)) : fits && grid[index];
      return [name, match ? targetOf(match) : to];
    }),
  );
}

function describe(target) {
  const [side, ...path] = target.split(".");
  const place = { ...SIDES, metadata: "Metadata", ignore: "Leave out" }[side] ?? side;
  return path.length ? `${place}: ${path.join(".")}` : place;
}

function chooser(name, target, cases) {
  const targets = [target, ...cases.columns.map(targetOf), "input", `input.${name}`, "expected", `expected.${name}`];
  const options = [...new Set([...targets, `metadata.${name}`, "ignore"])].map(
    (each) => new Option(describe(each), each),
  );
  const select = element("select", {}, ...options);
  select.dataset.column = name;
  return element("label", {}, element("span", { className: "label" }, name), select);
}

/** Shows the dialog, and calls `take(items, options)` if the person accepts. `first` is the column pasted into. */
export async function matchColumns(file, cases, take, first = cases.columns[0]) {
  const grid = cases.columns.slice(cases.columns.indexOf(first));
  const header = form.elements._header;
  let report;

  async function showRows(columns) {
    report = null;
    report = await read(file, header.checked, columns);
    const rows = report.rows.slice(0, 5).map((row) => [row.input, row.expected]);
    form.querySelector("[data-preview]").replaceChildren(preview(Object.values(SIDES), rows));
    form.querySelector("[data-notes]").textContent = [`Rows found: ${report.total}.`, ...report.notes].join(" ");
  }

  async function showColumns() {
    const found = await read(file, header.checked);
    const columns = suggest(found, header.checked, grid, cases);
    header.closest(".field").hidden = !isSheet(found);
    const choosers = Object.entries(columns).map(([name, target]) => chooser(name, target, cases));
    form.querySelector("[data-columns]").replaceChildren(...choosers);
    await showRows(found.columns.some(({ name, to }) => columns[name] !== to) ? columns : undefined);
  }

  form.onchange = ({ target }) => {
    const chosen = [...form.querySelectorAll("select")].map((select) => [select.dataset.column, select.value]);
    attempt(form, () => (target === header ? showColumns() : showRows(Object.fromEntries(chosen))));
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(form, () => {
      if (!report) throw new Error("These rows cannot be read as they are matched now.");
      if (report.total > report.rows.length) {
        throw new Error(
          "This is more than the grid holds. Import the file into a dataset, then pick that dataset here.",
        );
      }
      const items = report.rows.map(({ input, expected, metadata, extras }) => ({
        input,
        expected,
        metadata,
        ...extras,
      }));
      take(items, { isSheet: isSheet(report) });
      dialog.close();
    });
  };

  for (const part of form.querySelectorAll("[data-columns], [data-preview], [data-notes]")) part.replaceChildren();
  show(dialog);
  await attempt(form, async () => {
    header.checked = Boolean(file.name) || (await startsWithHeader(file, grid));
    await showColumns();
  });
}

/** Pasted rows often come without their header, and their first case must not be taken for one. */
async function startsWithHeader(file, grid) {
  const report = await read(file, true).catch(() => null);
  const known = ["input", "question", "query", "prompt", ...grid.map((column) => column.path.join(".").toLowerCase())];
  const isKnown = ({ name, to }) => to.startsWith("expected") || known.includes(name.toLowerCase());
  return report !== null && (!isSheet(report) || report.columns.some(isKnown));
}

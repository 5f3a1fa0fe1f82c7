// Pasted rows and files, on their way into the grid.
import { api } from "../api.js";
import { show } from "../dialogs.js";
import { attempt } from "../forms.js";
import { isSheet, keyOf, Review } from "../importing.js";
import { isObject } from "../json.js";
import { isHeading } from "./cases.js";

const dialog = document.getElementById("matching");
const form = dialog.querySelector("form");
const review = new Review(form, "/imports/preview");
const targetOf = (column) => [column.side, ...column.path.map(keyOf)].join(".");

/** The grid's only column of a side. One of the input counts once a name or a case has settled its shape. */
function onlyColumn(side, grid, cases) {
  const [column, ...others] = grid.filter((each) => each.side === side);
  if (!column || others.length) return undefined;
  const isSettled = side === "expected" || column.path.length || cases.isUsed(column);
  return isSettled ? column : undefined;
}

/** Where each column goes at first: to the grid's field of its name or, without a header, to the one at its place. */
function suggest(report, grid, cases) {
  const inputs = report.columns.filter(({ to }) => to.split(".")[0] === "input");
  const hasWholeInputs = inputs[0]?.to === "input" && report.rows.some((row) => isObject(row.input));
  const loneInput = isSheet(report) && !hasWholeInputs && inputs.length === 1 && inputs[0].name;
  const fits = report.columns.length <= grid.length;
  const hasNames = !isSheet(report) || report.header_row !== null;
  return Object.fromEntries(
    report.columns.map(({ name, to }, index) => {
      const named = grid.find((column) => column.path.join(".").toLowerCase() === name.toLowerCase());
      const side = name === loneInput ? "input" : to === "expected" && to;
      const match = hasNames ? (named ?? onlyColumn(side, grid, cases)) : fits && grid[index];
      return [name, match ? targetOf(match) : to];
    }),
  );
}

/** Shows the dialog, and calls `take(items, options)` if the person accepts. `first` is the column pasted into. */
export async function matchColumns(file, cases, take, first = cases.columns[0]) {
  const grid = cases.columns.slice(cases.columns.indexOf(first));
  review.places = () => cases.columns.map(targetOf);
  review.suggest = (report) => suggest(report, grid, cases);
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(form, () => {
      const report = review.accepted();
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

  review.open(null);
  show(dialog);
  await review.open(file, file.name ? {} : await optionsForPasted(file, grid));
}

/**
 * Pasted rows often come without their header, and their first case must not be taken for one.
 * Without a header only a tab parts two cells, as in what a spreadsheet copies: a comma is part of the text.
 */
async function optionsForPasted(file, grid) {
  const report = await api("POST", "/imports/preview", file, { safe: true }).catch(({ reply }) => reply?.file);
  const isKnown = ({ name }) => name.startsWith("__") || grid.some((column) => isHeading(name, column));
  const isTable = report && (!isSheet(report) || report.columns.some(isKnown));
  return isTable ? {} : { header: false, separator: "\t" };
}

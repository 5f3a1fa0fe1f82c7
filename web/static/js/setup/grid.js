// Draws the cases as a grid that can be typed in.
import { element, icon } from "../dom.js";
import { SIDES } from "./cases.js";

export class Grid {
  /** `onPaste(text, column)` gets rows that were pasted into a cell. */
  constructor(container, cases, { onPaste, onChange }) {
    Object.assign(this, { container, cases, onPaste, onChange });
  }

  draw() {
    const { cases } = this;
    if (!cases.rows.length) cases.addRow();
    const headings = cases.columns.map((column) => this.heading(column));
    const head = element("tr", {}, element("th", {}, "#"), ...headings, element("th", { ariaLabel: "Remove" }));
    const rows = cases.rows.map((row, index) => this.row(row, index));
    this.container.replaceChildren(element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows)));
    this.onChange();
  }

  addRow() {
    const row = this.row(this.cases.addRow(), this.cases.rows.length - 1);
    this.container.querySelector("tbody").append(row);
    row.querySelector("textarea").focus();
  }

  heading(column) {
    const side = SIDES[column.side];
    const name = element("input", {
      value: column.path.join("."),
      placeholder: "(name a field)",
      ariaLabel: `Field of the ${side}`,
    });
    name.onchange = () => (column.path = name.value.trim() ? name.value.trim().split(".") : []);
    const type = element("select", { ariaLabel: `Type of this ${side}` }, new Option("Text"), new Option("JSON"));
    type.value = column.isJson ? "JSON" : "Text";
    type.onchange = () => {
      this.cases.retype(column, type.value === "JSON");
      this.draw();
    };
    return element("th", { scope: "col" }, element("div", {}, side, name, type));
  }

  row(row, index) {
    const options = { type: "button", className: "button quiet square", ariaLabel: `Remove case ${index + 1}` };
    const remove = element("button", options, icon("bad"));
    remove.onclick = () => {
      this.cases.rows.splice(index, 1);
      this.draw();
    };
    const cells = this.cases.columns.map((column) => element("td", {}, this.cell(row, column, index)));
    return element("tr", {}, element("th", { scope: "row" }, index + 1), ...cells, element("td", {}, remove));
  }

  cell(row, column, index) {
    const label = [SIDES[column.side], ...column.path, "of case", index + 1].join(" ");
    const cell = element("textarea", { rows: 1, value: this.cases.text(row, column), ariaLabel: label });
    const wasJson = !["string", "undefined"].includes(typeof row.cells.get(column));
    cell.readOnly = row.document?.column === column;
    cell.oninput = () => {
      this.cases.edit(row, column, cell.value, wasJson);
      this.onChange();
    };
    cell.onpaste = (event) => {
      const text = event.clipboardData.getData("text/plain");
      if (!text.includes("\t") || cell.value) return;
      event.preventDefault();
      this.onPaste(text, column);
    };
    cell.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      const below = cell.closest("tr").nextElementSibling;
      if (below) below.querySelectorAll("textarea")[this.cases.columns.indexOf(column)].focus();
      else this.addRow();
    };
    return cell;
  }
}

/** A plain table to look at. A cell is a node, or a JSON value. */
export function preview(headings, rows) {
  const shown = (cell) => (cell instanceof Node || typeof cell === "string" ? cell : JSON.stringify(cell ?? ""));
  const cellOf = (cell) => element("td", { className: cell instanceof Node ? "fit" : "clip" }, shown(cell ?? "–"));
  const head = element("tr", {}, ...headings.map((heading) => element("th", {}, heading)));
  const body = rows.map((cells) => element("tr", {}, ...cells.map(cellOf)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
}

// Draws the cases as a grid that can be typed in.
import { element, icon, toast } from "../dom.js";
import { parseLoosely } from "../json.js";
import { cellsOf, isHeading, SIDES } from "./cases.js";

function removeButton(ariaLabel, onclick) {
  return element("button", { type: "button", className: "button quiet square", ariaLabel, onclick }, icon("bad"));
}

export class Grid {
  /**
   * `onPaste(text, column)` gets rows of several columns that were pasted into a cell.
   * `undoable(label, change)` makes a change that can be taken back, and draws the grid.
   */
  constructor(container, cases, { onPaste, onChange, undoable }) {
    Object.assign(this, { container, cases, onPaste, onChange, undoable });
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
      placeholder: column.side === "expected" ? "(the whole answer)" : "(name a field)",
      ariaLabel: `Field of the ${side}`,
    });
    name.onchange = () => {
      column.path = name.value.trim() ? name.value.trim().split(".") : [];
      this.onChange();
    };
    const type = element("select", { ariaLabel: `Type of this ${side}` }, new Option("Text"), new Option("JSON"));
    type.value = column.isJson ? "JSON" : "Text";
    type.onchange = () => {
      this.cases.retype(column, type.value === "JSON");
      this.draw();
    };
    const label = ["Remove the column", side, ...column.path].join(" ");
    const remove = removeButton(label, () => this.undoable("Undo the removal", () => this.cases.removeColumn(column)));
    return element("th", { scope: "col" }, element("div", {}, side, name, type, remove));
  }

  row(row, index) {
    const remove = removeButton(`Remove case ${index + 1}`, () => {
      this.cases.rows.splice(index, 1);
      this.draw();
    });
    const cells = this.cases.columns.map((column) => element("td", {}, this.cell(row, column, index)));
    return element("tr", {}, element("th", { scope: "row" }, index + 1), ...cells, element("td", {}, remove));
  }

  pasteColumn(row, column, texts) {
    const [first, ...rest] = texts;
    const hasHeading = row === this.cases.rows[0] && isHeading(first, column) && !rest.includes(first);
    this.undoable("Undo the paste", () => this.cases.fillDown(row, column, hasHeading ? rest : texts));
    if (hasHeading) toast(`“${first}” was taken for the column’s heading, and left out.`);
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
      const isOneValue = !text.includes("\t") && cellsOf(text).length < 2;
      const isJson = /^\s*[[{]/.test(text) && parseLoosely(text) !== text;
      if (cell.value || isOneValue || isJson) return;
      event.preventDefault();
      if (text.includes("\t")) this.onPaste(text, column);
      else this.pasteColumn(row, column, cellsOf(text));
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

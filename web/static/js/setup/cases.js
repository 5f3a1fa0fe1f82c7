// The test cases being edited. A column is one field of the input or of the right answer, or all of it.
import { put } from "../fields.js";
import { editable, isObject, parseLoosely } from "../json.js";

export const SIDES = { input: "Input", expected: "Right answer" };

export class Cases {
  /** `columns` is a list of `{side, path, isJson}`. */
  constructor(columns) {
    this.columns = columns;
    this.rows = [];
  }

  /** `rest` is what the item has beside its cells, such as metadata. */
  addRow(rest = {}) {
    this.rows.push({ cells: new Map(), rest });
    return this.rows.at(-1);
  }

  on(side) {
    return this.columns.filter((column) => column.side === side);
  }

  addColumn(side, path) {
    const column = { side, path, isJson: false };
    this.columns.splice(side === "input" ? this.on(side).length : this.columns.length, 0, column);
    return column;
  }

  column(side, path) {
    return this.on(side).find((each) => String(each.path) === String(path)) ?? this.addColumn(side, path);
  }

  /** Spreads a value over the row's cells. Text from a sheet takes its column's type. */
  place(row, side, value, { isSheet = false } = {}) {
    if (value === null || value === undefined) return;
    const isSpread = isObject(value) && Object.keys(value).length;
    for (const [key, field] of isSpread ? Object.entries(value) : [[null, value]]) {
      const column = this.column(side, key === null ? [] : [key]);
      row.cells.set(column, isSheet && column.isJson && typeof field === "string" ? parseLoosely(field) : field);
    }
  }

  add(items, options) {
    this.rows = this.filled();
    const rows = items.map(({ input, expected, ...rest }) => {
      const row = this.addRow(rest);
      this.place(row, "input", input, options);
      this.place(row, "expected", expected, options);
      return row;
    });
    this.dropUnusedWholes();
    return rows;
  }

  dropUnusedWholes() {
    const isUsed = (column) => this.rows.some((row) => row.cells.has(column));
    this.columns = this.columns.filter((each) => each.path.length || this.on(each.side).length === 1 || isUsed(each));
  }

  text(row, column) {
    const value = row.cells.get(column);
    if (value === undefined) return "";
    return typeof value === "string" && !column.isJson ? value : editable(value) || "null";
  }

  /** A cell that came in as a number or a list stays JSON when it is edited. */
  edit(row, column, text, wasJson) {
    if (text === "") row.cells.delete(column);
    else row.cells.set(column, column.isJson || wasJson ? parseLoosely(text) : text);
  }

  retype(column, isJson) {
    const texts = this.rows.map((row) => this.text(row, column));
    column.isJson = isJson;
    this.rows.forEach((row, index) => this.edit(row, column, texts[index], false));
  }

  filled() {
    return this.rows.filter((row) => row.cells.size);
  }

  value(row, side) {
    const item = Object.create(null);
    const columns = this.on(side).filter((column) => row.cells.has(column));
    const names = columns.map((column) => String(column.path));
    if (new Set(names).size < names.length || (names.length > 1 && names.includes(""))) {
      throw new Error(`Give each ${SIDES[side].toLowerCase()} column a field name of its own.`);
    }
    for (const column of columns) put(item, [side, ...column.path], row.cells.get(column));
    return item[side] ?? null;
  }

  item(row) {
    const input = this.value(row, "input");
    if (input === null) throw new Error(`Case ${this.rows.indexOf(row) + 1} has a right answer but no input.`);
    return { input, expected: this.value(row, "expected"), ...row.rest };
  }
}

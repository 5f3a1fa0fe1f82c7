// The test cases being edited. A column is one field of the input or of the right answer, or all of it.
import { put } from "../fields.js";
import { editable, isObject, parseLoosely } from "../json.js";

export const SIDES = { input: "Input", expected: "Right answer" };

const HEADING = /^(\w+ )?(input|question|query|prompt|message|expected|answer|output|ground truth)s?( \w+)?$/i;

/** Whether pasted text is more likely the name of this column than a case. */
export function isHeading(text, column) {
  const name = text.trim().toLowerCase();
  return HEADING.test(name.replace(/[_.]/g, " ")) || (name !== "" && name === column.path.join(".").toLowerCase());
}

/** The cells of a column that a spreadsheet copied: one on each line, and in quotes if it has several lines. */
export function cellsOf(text) {
  const lines = `${text.replace(/\r\n?/g, "\n").replace(/\n+$/, "")}\n`;
  const cells = lines.matchAll(/"((?:[^"\n]|"")*\n(?:[^"]|"")*)"\n|([^\n]*)\n/g);
  return [...cells].map(([, quoted, plain]) => quoted?.replaceAll('""', '"') ?? plain);
}

export class Cases {
  /** `columns` is a list of `{side, path, isJson}`. A column `isField` if the agent is known to have that field. */
  constructor(columns) {
    this.columns = columns.map((column) => ({ ...column, isField: column.path.length > 0 }));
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

  /** A side keeps one column, which then stands for the whole value again. */
  removeColumn(column) {
    for (const row of this.rows) {
      row.cells.delete(column);
      if (row.document?.column === column) delete row.document;
    }
    this.columns = this.columns.filter((each) => each !== column);
    const [last, ...others] = this.on(column.side);
    if (!last) this.addColumn(column.side, []);
    else if (!others.length && /^field_\d+$/.test(String(last.path))) last.path = [];
  }

  isUsed(column) {
    return this.rows.some((row) => row.cells.has(column));
  }

  /** The only column of answers in use, unless it is known to be one field. Whatever its name, it is the whole answer. */
  wholeAnswer() {
    const [column, ...others] = this.on("expected").filter((each) => this.isUsed(each));
    return column && !others.length && !column.isField ? column : undefined;
  }

  /** Writes the texts into a column from `row` down, and adds rows as they are needed. */
  fillDown(row, column, texts) {
    const start = this.rows.indexOf(row);
    texts.forEach((text, index) => this.edit(this.rows[start + index] ?? this.addRow(), column, text, false));
  }

  /** Gives a function that brings back the cases as they are now. */
  checkpoint() {
    const columns = this.columns.map((column) => [column, { ...column }]);
    const rows = this.rows.map((row) => ({ ...row, cells: new Map(row.cells) }));
    return () => Object.assign(this, { rows, columns: columns.map(([column, was]) => Object.assign(column, was)) });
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
      if (key !== null && !isSheet) column.isField = true;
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
    const isKept = (column) => column.path.length || this.on(column.side).length === 1 || this.isUsed(column);
    this.columns = this.columns.filter(isKept);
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
    if (columns.length === 1 && columns[0] === this.wholeAnswer()) return row.cells.get(columns[0]);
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

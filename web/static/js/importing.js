// A file on its way in: the server reads it, and the person chooses the sheet, the header and each column's place.
import { api, Problem } from "./api.js";
import { element, preview } from "./dom.js";
import { clearProblems, showProblem } from "./fields.js";
import { editable, isObject } from "./json.js";

const PLACES = { input: "Input", expected: "Right answer", metadata: "Metadata", id: "Id", ignore: "Leave out" };
const SHOWN_ROWS = 5;

export const isSheet = (report) => ["csv", "tsv", "xlsx"].includes(report.format);
export const keyOf = (name) => name.replaceAll(".", "\\.");
const sideOf = (place) => place.split(".")[0];
const brief = (value) => (isObject(value) ? Object.values(value).map(editable).join(" · ") : value);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function describe(place) {
  const [side, ...path] = place.split(".");
  return path.length ? `${PLACES[side]}: ${path.join(".").replaceAll("\\.", ".")}` : (PLACES[side] ?? side);
}

/** Fills a select with `[value, label]` pairs, and hides it unless there is a choice. */
function offer(select, choices, value) {
  select.replaceChildren(...choices.map(([each, label]) => new Option(label, each)));
  select.value = value;
  select.closest(".field").hidden = choices.length < 2;
}

/** Runs the form of the macro `importing.dialog`. It stores nothing; its owner acts on `accepted()`. */
export class Review {
  /**
   * `route` previews the file, with the parameters `fixed`. `places()` are more places to offer for a column, and
   * `suggest(report)` may give the columns other places at first.
   */
  constructor(form, route, { fixed = {}, places = () => [], suggest = () => ({}) } = {}) {
    Object.assign(this, { form, route, fixed, places, suggest, turn: 0 });
    form.addEventListener("change", ({ target }) => this.file && this.changed(target));
  }

  part(name) {
    return this.form.querySelector(`[data-${name}]`);
  }

  /** `options` are parameters of the API, such as `header`. Without a file, the form is emptied. */
  open(file, options = {}) {
    Object.assign(this, { file, options, report: null, turn: this.turn + 1 });
    this.part("found").hidden = true;
    this.form.elements.skip_duplicates.checked = false;
    this.form.ariaBusy = null;
    return file && this.load({ isFresh: true });
  }

  changed(control) {
    const { name, value } = control;
    if (control.dataset.column !== undefined) this.place(control.dataset.column, value);
    else if (name === "_answer") this.answer(value);
    else if (name === "skip_duplicates") this.options.skip_duplicates = control.checked;
    else if (name === "encoding") this.options.encoding = value.trim() || undefined;
    else if (name === "sheet") Object.assign(this.options, { sheet: value, header: true, header_row: undefined });
    else if (name === "header_row") Object.assign(this.options, { header: !!value, header_row: value || undefined });
    else return;
    this.load({ isFresh: ["encoding", "sheet", "header_row"].includes(name) });
  }

  /** Only one column can be the whole of a field, so those that were in that field make way. */
  place(name, to) {
    for (const column of this.columns) {
      const isInTheWay = sideOf(column.to) === sideOf(to) && [column.to, to].includes(sideOf(to));
      if (column.name === name) column.to = to;
      else if (isInTheWay && to !== "ignore" && sideOf(to) !== "metadata") {
        column.to = `${to === sideOf(to) ? "metadata" : sideOf(to)}.${keyOf(column.name)}`;
      }
    }
    this.isMapped = true;
    const doubted = this.columns.filter((column) => this.question?.columns.includes(column.name));
    const isCleared =
      doubted.some((each) => each.name === name) && !doubted.some((each) => sideOf(each.to) === "input");
    if (isCleared || sideOf(to) === "expected") this.question = undefined;
  }

  /** `choice` is the number of the answer's column, or `none`. Where an answer was known, what is in doubt is set aside. */
  answer(choice) {
    if (!choice) return;
    const isAnswered = this.columns.some(({ to }) => sideOf(to) === "expected");
    for (const column of this.columns) {
      const isAside = sideOf(column.to) === "expected" || (isAnswered && this.question.columns.includes(column.name));
      if (isAside) column.to = `metadata.${keyOf(column.name)}`;
    }
    if (choice !== "none") this.columns[choice].to = "expected";
    Object.assign(this, { isMapped: true, question: undefined });
  }

  query(more = {}) {
    const mapping = this.isMapped && Object.fromEntries(this.columns.map(({ name, to, type }) => [name, { to, type }]));
    const columns = mapping ? JSON.stringify(mapping) : undefined;
    const all = { filename: this.file.name ?? "", ...this.options, columns, ...more };
    return new URLSearchParams(Object.entries(all).filter(([, value]) => value !== undefined));
  }

  /** The report, and the problem if the file was refused. A refusal too tells what was found in the file. */
  async read() {
    try {
      return { report: await api("POST", `${this.route}?${this.query(this.fixed)}`, this.file, { safe: true }) };
    } catch (problem) {
      return { report: problem.reply?.file, problem };
    }
  }

  /** A fresh reading starts from the server's guesses. A reply that a later choice has overtaken is dropped. */
  async load({ isFresh }) {
    const turn = ++this.turn;
    this.form.ariaBusy = "true";
    if (isFresh) this.isMapped = false;
    const { report, problem } = await this.read();
    if (turn !== this.turn) return;
    if (isFresh && report && this.start(report, problem)) return this.load({ isFresh: false });
    Object.assign(this, { report: problem ? null : report, problem });
    clearProblems(this.form);
    if (report) this.draw(report);
    if (problem) showProblem(this.form, problem);
    this.form.ariaBusy = null;
  }

  /** True if some column was given another place than the server's. */
  start(report, problem) {
    const suggested = problem ? {} : this.suggest(report);
    this.columns = report.columns.map((column) => ({ ...column, to: suggested[column.name] ?? column.to }));
    this.isMapped = this.columns.some(({ to }, index) => to !== report.columns[index].to);
    const answers = (columns) => String(columns.map(({ to }) => sideOf(to) === "expected"));
    const isSettled = answers(this.columns) !== answers(report.columns);
    this.question = isSettled ? undefined : report.questions.find(({ about }) => about === "answer");
    return this.isMapped;
  }

  draw(report) {
    const { sheet, header_row: header, encoding } = this.form.elements;
    const lines = report.first_lines.map(({ line, text }) => [line, `Row ${line}: ${text}`]);
    if (report.header_row > lines.at(-1)?.[0]) lines.push([report.header_row, `Row ${report.header_row}`]);
    offer(
      sheet,
      report.sheets.map((title) => [title, title]),
      report.sheet,
    );
    offer(header, [...lines, ["", "None: the first row is a case"]], report.header_row ?? "");
    encoding.value = report.encoding ?? "";
    encoding.closest(".field").hidden = !report.encoding || !this.file.name;
    this.drawColumns();
    this.drawPlan(report);
    this.part("found").hidden = false;
  }

  drawColumns() {
    const focused = document.activeElement.dataset.column;
    const rows = this.columns.map((column) => [column.name, column.example, this.chooser(column)]);
    this.part("columns").replaceChildren(preview(["Column", "First value", "Goes to"], rows));
    this.part("columns").hidden = !rows.length;
    rows.find(([name]) => name === focused)?.[2].focus();
    this.part("question").hidden = !this.question;
    this.part("question").querySelector("[data-text]").textContent = this.question?.text ?? "";
    const names = this.columns.map(({ name }, index) => [index, name]);
    offer(this.form.elements._answer, [["", "Choose a column"], ...names, ["none", "None of them"]], "");
  }

  chooser({ name, to }) {
    const key = keyOf(name);
    const named = (side) => (sideOf(to) === side && to !== side ? to : `${side}.${key}`);
    const places = [...this.places(), "input", named("input"), "expected", named("expected"), named("metadata")];
    const options = [...new Set([...places, to, "id", "ignore"])].map((each) => new Option(describe(each), each));
    const select = element("select", { ariaLabel: name }, ...options);
    select.value = to;
    select.dataset.column = name;
    return select;
  }

  drawPlan(report) {
    this.part("plan").hidden = !this.report;
    this.part("notes").replaceChildren();
    if (!this.report) return;
    const { rows, replacements = [], duplicates, updated, questions, notes } = report;
    const cases = rows.slice(0, SHOWN_ROWS).map((row) => [row.input, row.expected]);
    this.part("preview").replaceChildren(preview(["Sent to the agent", "Right answer"], cases));
    const replaced = this.part("replaced");
    const pairs = replacements
      .slice(0, SHOWN_ROWS)
      .map(({ before, after }) => [
        before.id,
        brief(before.input),
        before.expected,
        brief(after.input),
        after.expected,
      ]);
    replaced.hidden = !updated;
    replaced.querySelector("[data-text]").textContent =
      `${counted(updated ?? 0, "item")} will be replaced by rows with the same id. ` +
      "To add the rows beside them, send the column of ids to Metadata.";
    replaced
      .querySelector(".table")
      .replaceChildren(preview(["Id", "Input", "Answer", "New input", "New answer"], pairs));
    this.form.elements.skip_duplicates.closest(".field").hidden = !duplicates;
    const doubts = questions
      .filter(({ about }) => about === "header")
      .map(({ text }) => `${text} See Column names, above.`);
    const remarks = [...doubts, ...notes].map((text) => element("small", {}, text.replaceAll("`", "")));
    this.part("notes").replaceChildren(element("p", { className: "strong" }, this.summary(report)), ...remarks);
  }

  summary({ total, imported, with_expected: answered, skipped, ignored_keys: ignored, ...plan }) {
    const sentences = [`Rows found: ${total ?? imported}. With a right answer: ${answered}.`];
    if (plan.preview)
      sentences.push(`${plan.added} will be added, ${plan.updated} replaced and ${plan.unchanged} unchanged.`);
    const fate = this.options.skip_duplicates ? "left out" : "added again";
    if (plan.duplicates) sentences.push(`${counted(plan.duplicates, "duplicate")} will be ${fate}.`);
    const leftOut = [...(skipped ? [counted(skipped, "row")] : []), ...ignored.map((name) => `the column ${name}`)];
    if (leftOut.length) sentences.push(`Left out: ${leftOut.join(", ")}.`);
    return sentences.join(" ");
  }

  /** The report of what the person sees. Throws unless the file can come in that way. */
  accepted() {
    if (!this.report) throw this.problem ?? new Problem("Choose a file.");
    if (this.question) {
      const message = "Choose the column that holds the right answer, or None of them.";
      throw new Problem(message, [{ field: "_answer", message }]);
    }
    return this.report;
  }
}

// The labelling screen: answers from the keyboard, and the next run without a new page.
import { api } from "./api.js";
import { announce, fetchPage, on } from "./dom.js";
import { attempt, markSaved } from "./forms.js";

const TYPED_IN = "textarea, select, input:not([type=radio], [type=checkbox])";
// The positions of the runs before this one, the latest last.
const earlier = [];

const screen = () => document.getElementById("screen");
const form = () => screen().querySelector("form");
const questions = () => [...screen().querySelectorAll("[data-question]")];
let current = 0;

/** A number is typed into its field. Any other question takes the focus itself, so that no answer looks chosen. */
function ask(index) {
  current = Math.max(0, Math.min(index, questions().length - 1));
  const question = questions()[current];
  (question?.querySelector(TYPED_IN) ?? question ?? screen().querySelector("[data-first]"))?.focus();
}

async function show(query) {
  const url = `${location.pathname}?${new URLSearchParams(query)}`;
  const page = await fetchPage(url);
  markSaved(form());
  screen().replaceWith(page.getElementById("screen"));
  history.replaceState(null, "", url);
  announce(screen());
  ask(0);
  scrollTo(0, 0);
}

async function advance(wanted = {}) {
  const { queue, position, settling } = screen().dataset;
  if (settling === undefined) {
    const { run } = await api("POST", `${queue}/next`, wanted, { safe: true });
    await show(run ? { run: run.position } : { done: true });
  } else await show({ after: position });
  if (position && earlier.at(-1) !== position) earlier.push(position);
}

const ACTIONS = {
  async skip() {
    const { queue, position, settling } = screen().dataset;
    if (!position) return;
    if (settling === undefined) await api("POST", `${queue}/runs/${position}/skip`);
    await advance();
  },
  unskip: () => advance({ skipped: true }),
  back: async () => earlier.length && (await show({ run: earlier.pop() })),
};

/** The form is busy meanwhile, so no key acts on a run that is on its way out. */
function act(name) {
  return attempt(form() ?? screen(), ACTIONS[name]);
}

function correct() {
  const box = form().elements._corrects;
  if (!box.checked) box.click();
  const fields = form().querySelectorAll(`[data-correction] :is(${TYPED_IN})`);
  [...fields].find((field) => field.checkVisibility())?.focus();
}

function answer(key) {
  const option = [...questions()[current].querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (!option) return false;
  option.click();
  ask(current + 1);
  return true;
}

/** Saves, or else goes to the first question that has no answer. */
function save() {
  const open = questions().findIndex((question) => question.querySelector(":invalid"));
  if (open >= 0 && open !== current) ask(open);
  else form().requestSubmit();
}

const KEYS = {
  Enter: save,
  ArrowDown: () => ask(current + 1),
  ArrowUp: () => ask(current - 1),
  c: () => form().elements.comment.focus(),
  e: correct,
  s: () => act("skip"),
};

/** What a key does while a field has the focus. */
function whileTyping({ key, target, ctrlKey, metaKey }) {
  if (key === "Escape") questions()[current].focus();
  else if (key === "Enter" && (ctrlKey || metaKey || target.closest("[data-question]"))) save();
  else return false;
  return true;
}

/** Whether the key was one of ours. */
function handle(event) {
  const { target, ctrlKey, metaKey, altKey } = event;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (target.matches(TYPED_IN)) return whileTyping(event);
  if (altKey || ((ctrlKey || metaKey) && key !== "Enter")) return false;
  if (key === "Enter" && target.closest("a, button, summary")) return false;
  if (key.startsWith("Arrow") && target.closest(".value-text")) return false;
  if (key === "b") act("back");
  else if (!form()) return false;
  else if (Object.hasOwn(KEYS, key)) KEYS[key]();
  else return answer(key);
  return true;
}

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  // A key that is held down must not go on to answer the next question, or to skip the next run.
  const isHeld = event.repeat && !event.target.matches(TYPED_IN) && /^(\w|Enter)$/.test(event.key);
  if (isHeld || (form()?.ariaBusy !== "true" && handle(event))) event.preventDefault();
});

on("focusin", "[data-question]", (question) => (current = questions().indexOf(question)));
on("click", "[data-does]", (button) => act(button.dataset.does));
on(
  "api:request",
  "#screen form",
  (source, { detail }) => source.elements._corrects.checked || delete detail.body.expected,
);
on("api:done", "#screen form", (_, { detail }) => (detail.next = advance()));

if ("starts" in screen().dataset) attempt(screen(), advance);
else ask(0);

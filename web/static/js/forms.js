// Sends forms and buttons that have `data-api="METHOD /path"`. web/README.md lists the attributes.
import { api } from "./api.js";
import { ask, reveal, tell } from "./dialogs.js";
import { dataOf, on, toast } from "./dom.js";
import { clearProblems, readFields, showProblem } from "./fields.js";
import { parse } from "./json.js";

const unsaved = new Set();

export function markUnsaved(form) {
  unsaved.add(form);
}

export function markSaved(form) {
  unsaved.delete(form);
}

export function hasUnsaved(parent) {
  return [...unsaved].some((form) => parent.contains(form) && form.checkVisibility());
}

/** Fills each `{name}` of a path from `values`. */
function fill(template, values) {
  return template.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(values(name)));
}

function requestOf(source) {
  const [method, template] = dataOf(source).api.split(" ");
  const path = fill(template, (name) => source.elements[name].value);
  const fixed = dataOf(source).body ? parse(dataOf(source).body) : undefined;
  const file = source.querySelector("input[type=file][data-is-body]")?.files[0];
  if (file) return { method, path: `${path}?filename=${encodeURIComponent(file.name)}`, body: file };
  return { method, path, body: source.matches("form") ? readFields(source, fixed) : fixed };
}

async function finish(source, reply) {
  markSaved(source);
  if (!source.dispatchEvent(new CustomEvent("api:done", { detail: reply, bubbles: true, cancelable: true }))) return;
  const { then, done, reveal: secret } = dataOf(source);
  if (secret) await reveal(reply[secret]);
  if (done)
    sessionStorage.setItem(
      "toast",
      done.replace(/\{(\w+)\}/g, (_, name) => reply[name]),
    );
  if (then) location.assign(fill(then, (name) => reply[name]));
  else location.reload();
}

/** Runs `work` once at a time for a form or button, and shows what goes wrong. */
export async function attempt(source, work) {
  if (source.ariaBusy === "true") return;
  source.ariaBusy = "true";
  clearProblems(source);
  try {
    await work();
  } catch (problem) {
    if (source.querySelector("[data-problem]")) showProblem(source, problem);
    else tell(problem.message);
  } finally {
    source.ariaBusy = null;
  }
}

async function send(source, label) {
  if (dataOf(source).confirm && !(await ask(dataOf(source).confirm, label))) return;
  await attempt(source, async () => {
    const request = requestOf(source);
    let failure;
    const fail = (problem) => (failure = problem);
    source.dispatchEvent(new CustomEvent("api:request", { detail: Object.assign(request, { fail }), bubbles: true }));
    if (failure) throw failure;
    await finish(source, await api(request.method, request.path, request.body));
  });
}

on("submit", "form[data-api]", (form, event) => {
  event.preventDefault();
  send(form, event.submitter?.textContent);
});
on("click", "button[data-api]", (button) => send(button, button.textContent));
on("input", "form[data-api]:not([data-on-change], .entrance *)", markUnsaved);
on("change", "form[data-on-change]", (form) => form.requestSubmit());

// An empty filter is left out of the address.
on("submit", "form.filters:not([data-api])", (form, event) => {
  event.preventDefault();
  const target = new URL(form.getAttribute("action") ?? "", location.href);
  target.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  location.assign(target);
});

addEventListener("beforeunload", (event) => hasUnsaved(document) && event.preventDefault());
document.querySelector("form[data-at-once]")?.requestSubmit();

if (sessionStorage.getItem("toast")) toast(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");

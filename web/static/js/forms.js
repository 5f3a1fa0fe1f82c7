// Sends forms and buttons that have `data-api="METHOD /path"`. web/README.md lists the attributes.
import { api, Problem } from "./api.js";
import { restNextPage } from "./clicks.js";
import { ask, reveal, tell } from "./dialogs.js";
import { dataOf, on, toast } from "./dom.js";
import { clearProblems, readFields, showProblem, withLinks } from "./fields.js";
import { parse } from "./json.js";
import { confirmChanges } from "./stale.js";

const unsaved = new Set();

class NotSaved extends Problem {
  constructor() {
    super("Not saved, since this has changed in the meantime. Reload the page to start from what is there now.");
  }
}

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

/** Goes to `url`, or reloads. It resolves only if the person stays and edits on, so `source` cannot act twice. */
export function leave(source, url) {
  restNextPage();
  if (url) location.assign(url);
  else location.reload();
  return new Promise((resolve) => {
    addEventListener("pageshow", resolve, { once: true });
    if (!source.matches("[data-on-change]")) document.addEventListener("input", resolve, { once: true });
  });
}

/** Sends a request with the ETag of what the page read. If that is stale, the person sees why and decides. */
async function save(source, { method, path, body }, label) {
  const read = dataOf(source).read ? parse(dataOf(source).read) : {};
  let { etag } = read;
  for (;;) {
    try {
      return await api(method, path, body, { etag });
    } catch (problem) {
      if (!problem.reply?.changes) throw problem;
      if (!(await confirmChanges(problem.reply, read.fields, label))) throw new NotSaved();
      etag = problem.reply.etag;
    }
  }
}

async function finish(source, reply) {
  markSaved(source);
  const detail = { reply, next: null };
  source.dispatchEvent(new CustomEvent("api:done", { detail, bubbles: true }));
  if (detail.next) return detail.next;
  const { then, done, reveal: secret } = dataOf(source);
  if (secret) await reveal(reply[secret]);
  if (done)
    sessionStorage.setItem(
      "toast",
      done.replace(/\{(\w+)\}/g, (_, name) => reply[name]),
    );
  await leave(source, then && fill(then, (name) => reply[name]));
}

/** Runs `work` once at a time for a form or button, and shows what goes wrong. */
export async function attempt(source, work) {
  if (source.ariaBusy === "true") return;
  source.ariaBusy = "true";
  clearProblems(source);
  try {
    await work();
  } catch (problem) {
    if (source.matches("form[data-on-change]")) source.reset();
    if (source.querySelector("[data-problem]")) showProblem(source, problem);
    else if (!(problem instanceof NotSaved)) tell(withLinks(problem.message, problem.reply));
  } finally {
    source.ariaBusy = null;
  }
}

async function send(source, label) {
  if (source.ariaBusy === "true") return;
  if (dataOf(source).confirm && !(await ask(dataOf(source).confirm, label))) return;
  await attempt(source, async () => {
    const request = requestOf(source);
    let failure;
    const fail = (problem) => (failure = problem);
    source.dispatchEvent(new CustomEvent("api:request", { detail: Object.assign(request, { fail }), bubbles: true }));
    if (failure) throw failure;
    await finish(source, await save(source, request, label));
  });
}

on("submit", "form[data-api]", (form, event) => {
  event.preventDefault();
  send(form, event.submitter?.textContent);
});
on("click", "button[data-api]", (button) => send(button, button.textContent));
on("input", "form[data-api]:not([data-on-change], [data-selection], .entrance *)", markUnsaved);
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

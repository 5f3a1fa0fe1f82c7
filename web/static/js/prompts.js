// The Prompts tab: when the live version has no result to compare with, it is run too.
import { api, Problem } from "./api.js";
import { on } from "./dom.js";
import { attempt, leave } from "./forms.js";

on("api:request", "#trial", (_, { detail }) => {
  if (!detail.body.override) detail.fail(new Problem("Change a prompt first."));
});

on("api:done", "#trial", (form, event) => {
  const trial = event.detail.reply;
  if (JSON.parse(form.dataset.withBaseline).includes(trial.eval)) return;
  event.detail.next = attempt(document.getElementById("outcome"), async () => {
    await api("POST", `/evals/${encodeURIComponent(trial.eval)}/experiments`);
    await leave(form, `?${new URLSearchParams({ experiment: trial.id })}`);
  });
});

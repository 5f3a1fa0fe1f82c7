// The Prompts tab: when the live version has no result to compare with, it is run too.
import { api, Problem } from "./api.js";
import { on } from "./dom.js";
import { attempt } from "./forms.js";

on("api:request", "#trial", (_, { detail }) => {
  if (!detail.body.override) detail.fail(new Problem("Change a prompt first."));
});

on("api:done", "#trial", (form, event) => {
  const trial = event.detail;
  if (JSON.parse(form.dataset.withBaseline).includes(trial.eval)) return;
  event.preventDefault();
  attempt(document.getElementById("outcome"), async () => {
    await api("POST", `/evals/${encodeURIComponent(trial.eval)}/experiments`);
    location.search = new URLSearchParams({ experiment: trial.id });
  });
});

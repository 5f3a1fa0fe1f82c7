// Keeps the cost estimate of a dialog that starts work in step with its fields.
import { api } from "./api.js";
import { readFields } from "./fields.js";

for (const line of document.querySelectorAll("[data-estimate]")) {
  let latest;
  const estimate = async () => {
    const asked = (latest = Symbol());
    const body = await Promise.resolve(line.closest("form"))
      .then(readFields)
      .catch((problem) => problem);
    const needs = line.dataset.needs;
    if (needs && !(body instanceof Error) && !body[needs]) return;
    const reply =
      body instanceof Error ? body : await api("POST", line.dataset.estimate, body, { safe: true }).catch((it) => it);
    if (asked === latest) line.textContent = reply.message;
  };
  // The event reaches the dialog before the fields of another version are shown, so it waits a turn.
  for (const type of ["change", "page:changed"])
    line.closest("dialog").addEventListener(type, () => setTimeout(estimate));
}

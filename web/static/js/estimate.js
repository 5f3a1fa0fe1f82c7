// Keeps the cost estimate of the New experiment dialog in step with its fields.
import { api } from "./api.js";
import { readFields } from "./fields.js";

const line = document.querySelector("[data-estimate]");
let latest;

async function estimate() {
  const asked = (latest = Symbol());
  const reply = await Promise.resolve(line.closest("form"))
    .then((form) => api("POST", line.dataset.estimate, readFields(form), { safe: true }))
    .catch((problem) => problem);
  if (asked === latest) line.textContent = reply.message;
}

// The event reaches the dialog before the fields of another version are shown, so it waits a turn.
for (const type of ["change", "page:changed"])
  line?.closest("dialog").addEventListener(type, () => setTimeout(estimate));

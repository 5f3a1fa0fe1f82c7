// The Setup tab: a row that was taken away removes its key, and unsaved edits are never published past.
import { Problem } from "./api.js";
import { on } from "./dom.js";
import { hasUnsaved } from "./forms.js";

on("api:request", "#draft", (form, { detail }) => {
  detail.body.remove = [...form.querySelectorAll("[data-group]")].flatMap((group) => {
    const kept = [...group.querySelectorAll("[name=_key]")].map((key) => key.value);
    const gone = JSON.parse(group.dataset.keys).filter((key) => !kept.includes(key));
    return gone.map((key) => `${group.dataset.group}.${key}`);
  });
});

on("api:request", "#publish", (_, { target, detail }) => {
  if (target.id === "publish" && hasUnsaved(document.getElementById("draft"))) {
    detail.fail(new Problem("Save the draft first: your latest edits are not in it."));
  }
});

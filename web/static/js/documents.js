// Add source documents, on a dataset's page. A file that cannot be read does not hold up the others.
import { api, Problem } from "./api.js";
import { dataOf } from "./dom.js";
import { attempt, leave } from "./forms.js";

const form = document.querySelector("#add-documents form");
const progress = form.querySelector("[role=status]");
let added = 0;

form.onsubmit = (event) => {
  event.preventDefault();
  attempt(form, async () => {
    const [files, problems] = [[...form.elements._files.files], []];
    for (const [index, file] of files.entries()) {
      progress.textContent = `Reading ${file.name} (${index + 1} of ${files.length})…`;
      await api("POST", `${dataOf(form).route}?filename=${encodeURIComponent(file.name)}`, file).then(
        () => (added += 1),
        ({ message }) => problems.push(message.includes(file.name) ? message : `${file.name}: ${message}`),
      );
    }
    progress.textContent = `Added ${files.length - problems.length} of ${files.length}.`;
    if (problems.length) throw new Problem(problems.join("\n"));
    await leave(form);
  });
};

form.closest("dialog").addEventListener("close", () => added && location.reload());

// Import a file, on a dataset's page.
import { api } from "./api.js";
import { dataOf } from "./dom.js";
import { attempt, leave } from "./forms.js";
import { Review } from "./importing.js";

const form = document.querySelector("#import form");
const { route } = dataOf(form);
const review = new Review(form, route, { fixed: { preview: true, strict: true } });

form.elements._file.onchange = ({ target }) => review.open(target.files[0]);

form.onsubmit = (event) => {
  event.preventDefault();
  attempt(form, async () => {
    // The person has seen the header and what is replaced, so those questions are answered.
    const seen = { strict: true, replace: true, header_row: review.accepted().header_row ?? undefined };
    const { added, updated } = await api("POST", `${route}?${review.query(seen)}`, review.file);
    sessionStorage.setItem("toast", `Imported: ${added} added, ${updated} replaced`);
    await leave(form);
  });
};

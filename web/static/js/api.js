// Calls to the public API, as the signed-in person, in the page's environment.
import { parse } from "./json.js";

export class Problem extends Error {
  /** `errors` is a list of `{field, message}`. */
  constructor(detail, errors = []) {
    super(detail);
    this.errors = errors;
  }
}

/** `body` is a JSON value or a file. Resolves to the reply, or throws a `Problem`. */
export async function api(method, path, body) {
  const environment = encodeURIComponent(document.documentElement.dataset.environment);
  const request = {
    method,
    body,
    headers: { "X-Requested-With": "shipworthy", "Shipworthy-Environment": environment },
  };
  if (body !== undefined && !(body instanceof Blob)) {
    request.body = JSON.stringify(body);
    request.headers["Content-Type"] = "application/json";
  }
  const response = await fetch(`/api/v1${path}`, request).catch(() => {
    throw new Problem("The server cannot be reached. What you typed is still here; try again.");
  });
  const text = await response.text();
  const reply = text && response.headers.get("Content-Type")?.includes("json") ? parse(text) : null;
  if (!response.ok) throw new Problem(reply?.detail ?? `The server answered ${response.status}.`, reply?.errors);
  return reply;
}

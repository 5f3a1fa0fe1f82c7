// Calls to the public API, as the signed-in person, in the page's environment.
import { parse } from "./json.js";

export class Problem extends Error {
  /** `errors` is a list of `{field, message}`. `reply` is the API's whole answer, if it gave one. */
  constructor(detail, errors = [], reply = null) {
    super(detail);
    this.errors = errors;
    this.reply = reply;
  }
}

// The Idempotency-Key of each write whose outcome is not known yet. Sent again, such a write acts once.
const openKeys = new Map();

function keyFor(write) {
  if (!openKeys.has(write)) openKeys.set(write, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  return openKeys.get(write);
}

/**
 * `body` is a JSON value or a file. Resolves to the reply, or throws a `Problem`.
 * `etag` is that of the read which a write rests on, or null if it found nothing. A `safe` request stores nothing.
 */
export async function api(method, path, body, { etag, safe = method === "GET" } = {}) {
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
  const write = JSON.stringify([method, path, body instanceof Blob ? [body.size, body.lastModified] : body]);
  if (!safe) request.headers["Idempotency-Key"] = keyFor(write);
  if (etag) request.headers["If-Match"] = `"${etag}"`;
  if (etag === null) request.headers["If-None-Match"] = "*";
  const unreachable = () => {
    throw new Problem("The server cannot be reached. What you typed is still here; try again.");
  };
  const response = await fetch(`/api/v1${path}`, request).catch(unreachable);
  const text = await response.text().catch(unreachable);
  if (response.status < 500) openKeys.delete(write);
  const reply = text && response.headers.get("Content-Type")?.includes("json") ? parse(text) : null;
  if (response.ok) return reply;
  throw new Problem(reply?.detail ?? `The server answered ${response.status}.`, reply?.errors, reply);
}

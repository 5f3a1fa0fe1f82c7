// The agent contract with no SDK: check the secret, read `input`, reply with `output`.
import { createHash, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const { PORT, SHIPWORTHY_AGENT_HOST, SHIPWORTHY_AGENT_SECRET } = process.env;
const hash = (text = "") => createHash("sha256").update(text).digest();
const slug = (title) => title.toLowerCase().match(/[a-z0-9]+/g).join("-");

createServer(async (request, response) => {
  const reply = (status, body) => response.writeHead(status).end(JSON.stringify(body));
  if (!timingSafeEqual(hash(request.headers["x-shipworthy-secret"]), hash(SHIPWORTHY_AGENT_SECRET))) {
    return reply(401, { error: "Wrong secret" });
  }
  try {
    reply(200, { output: slug((await json(request)).input) });
  } catch (error) {
    reply(500, { error: String(error) });
  }
}).listen(PORT, SHIPWORTHY_AGENT_HOST);

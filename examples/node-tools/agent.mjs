// A plain Node endpoint with a tool loop. The lines that end in `// added` are all that Shipworthy needs.
import { createHash, timingSafeEqual } from "node:crypto"; // added
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const { PORT, OPENAI_API_KEY, OPENAI_BASE_URL = "https://api.openai.com/v1" } = process.env;
const parameters = { type: "object", properties: { order_id: { type: "string" } }, required: ["order_id"] };
const tools = [{ type: "function", function: { name: "find_order", description: "Look up an order.", parameters } }];
const functions = { find_order: async ({ order_id }) => ({ order_id, status: "packed" }) };

async function post(url, token, body) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response.json();
}

async function useTool({ url, token }, name, args) {
  const answer = await post(`${url}/tools`, token, { name, arguments: args }); // added
  if (!answer.run) return answer; // added
  const outcome = await functions[name](args).then((result) => ({ result }), (error) => ({ error: String(error) }));
  await post(`${url}/tools/${answer.call}/result`, token, outcome); // added
  return outcome;
}

async function answer({ input, messages: history = [], context }) {
  const { models: { main: model }, prompts: { system } } = context.config; // added
  const [usage, read] = [[], ["models.main", "prompts.system"]]; // added
  const messages = [{ role: "system", content: system }, ...history.slice(0, -1), { role: "user", content: input }];
  for (let round = 0; round < 10; round++) {
    const reply = await post(`${OPENAI_BASE_URL}/chat/completions`, OPENAI_API_KEY, { model, messages, tools });
    usage.push({ model, ...reply.usage }); // added
    const { message } = reply.choices[0];
    if (!message.tool_calls?.length) return { output: message.content, usage, read }; // added
    messages.push(message);
    for (const call of message.tool_calls) {
      const outcome = await useTool(context.gateway, call.function.name, JSON.parse(call.function.arguments));
      messages.push({ role: "tool", tool_call_id: call.id, content: JSON.stringify(outcome) });
    }
  }
  throw new Error("The model kept calling tools.");
}

const hash = (text = "") => createHash("sha256").update(text).digest(); // added
const secret = hash(process.env.SHIPWORTHY_AGENT_SECRET); // added

createServer(async (request, response) => {
  const reply = (status, body) => response.writeHead(status).end(JSON.stringify(body));
  if (!timingSafeEqual(hash(request.headers["x-shipworthy-secret"]), secret)) return reply(401, {}); // added
  try {
    reply(200, await answer(await json(request)));
  } catch (error) {
    reply(500, { error: String(error) });
  }
}).listen(PORT, "127.0.0.1");

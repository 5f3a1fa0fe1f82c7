// JSON that keeps every number as it was written. JavaScript would round a 19-digit id.

export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    if (typeof value !== "number") return value;
    if (context) return String(value) === context.source ? value : JSON.rawJSON(context.source);
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    throw new RangeError("This browser is too old to keep such a long number exact. Please update it.");
  });
}

/** JSON if the text is JSON, and else the text itself. */
export function parseLoosely(text) {
  try {
    return parse(text);
  } catch (error) {
    if (error instanceof SyntaxError) return text;
    throw error;
  }
}

/** Like `parseLoosely`, but 12.50 stays text: as a number it would lose its last digit. */
export function parseUntyped(text) {
  return /^-?\d+\.\d*0$/.test(text.trim()) ? text : parseLoosely(text);
}

export function parseNumber(text) {
  if (/^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(text.trim())) return parse(text);
  throw new Error("Write a number with digits and a point, as in 1200.5.");
}

/** An object, from JSON or from lines of `name: value`. */
export function parsePairs(text) {
  if (text.trimStart().startsWith("{")) return parse(text);
  const pairs = text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const [, name, value] = line.match(/^\s*([^:=]+?)\s*[:=](.*)$/s) ?? [];
      if (!name) throw new Error("Write a name, a colon and a value on each line, as in order_id: 42.");
      return [name, parseLoosely(value.trim())];
    });
  return Object.fromEntries(pairs);
}

/** Text that `parseLoosely` reads back as exactly this value. */
export function editable(value) {
  if (value === undefined || value === null) return "";
  const isPlain = typeof value === "string" && value && !/[\0\r]|\p{Surrogate}/u.test(value);
  return isPlain && parseLoosely(value) === value ? value : JSON.stringify(value);
}

export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);
}

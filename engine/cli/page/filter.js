// The filter box: `status = open, priority >= 3`, or a filter in JSON.

import { parse } from "./api.js";

const OPERATORS = { "=": "eq", "==": "eq", "!=": "ne", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte" };
const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'[^']*'`;
const TERM = String.raw`\s*([^=!<>,]+?)\s*(==|!=|>=|<=|=|>|<)\s*(${QUOTED}|[^,]+?)\s*(?:,|\sand\s|$)`;

function value(text) {
  if (/^'.*'$/.test(text)) return text.slice(1, -1);
  try {
    return parse(text);
  } catch {
    return text;
  }
}

export function filter(text) {
  if (text.trim() === "") return undefined;
  if (text.trim().startsWith("{")) return parse(text);
  const terms = [...text.matchAll(new RegExp(TERM, "giy"))];
  if (terms.map((term) => term[0]).join("").trim() !== text.trim()) {
    throw new Error('Write the filter as: status = open, priority >= 3. JSON works too: {"tags": {"contains": "a"}}');
  }
  return { allOf: terms.map(([, field, sign, operand]) => ({ [field]: { [OPERATORS[sign]]: value(operand) } })) };
}

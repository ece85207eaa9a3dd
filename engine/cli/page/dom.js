// Building elements. Stored values only ever become text nodes.

const LONGEST = 2000;

export const byId = (id) => document.getElementById(id);

/** An element with properties and children. A string child is text, whatever it holds. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const isNumber = (value) => typeof value === "number" || Boolean(JSON.isRawJSON?.(value));

/** A value as people read it. What is absent is blank. */
export function shown(value) {
  const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  return text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text;
}

/** Epoch milliseconds as an ISO time in UTC, in a form that can be typed back in. */
export const time = (stamp) => new Date(stamp).toISOString().replace("T", " ").replace(".000", "");

export const counted = (count, one, many) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** A record's fields by the names that filters use, without those that every write changes. */
export function fieldsOf(record) {
  const own = ["type", "subtype", "visibility", "from", "to", "confidence", "weight", "service", "createdBy", "evidence"];
  const engine = own.map((name) => [`system.${name}`, record?.[name]]);
  const all = [...Object.entries(record?.metadata ?? {}), ["system.text", record?.data], ...engine];
  return new Map(all.filter(([name, value]) => value !== undefined && !(name === "system.visibility" && value === "public")));
}

/** Each field of two states of a record, with its values and whether they differ. */
export function compared(before, after) {
  const sides = [fieldsOf(before), fieldsOf(after)];
  return [...new Set([...sides[1].keys(), ...sides[0].keys()])].map((name) => {
    const [old, now] = sides.map((side) => side.get(name));
    return { name, old, now, differs: JSON.stringify(old) !== JSON.stringify(now) };
  });
}

/** The old value struck out, and the new one marked. */
export function change({ old, now }) {
  // Quotes tell "1" from 1, and show an empty string.
  const spell = (value) => (value === "" || shown(old) === shown(now) ? JSON.stringify(value) : shown(value));
  const parts = [["del", old], ["mark", now]].filter(([, value]) => value !== undefined);
  return parts.map(([tag, value]) => element(tag, {}, spell(value)));
}

// What the page shows, all of which is in its address. The key is not, so the address can be shared.

import { remember } from "./api.js";

/** `at` and `since` are points, and `from` and `to` the ends of the dial. Blank is the default. */
const NAMES = ["tab", "at", "since", "from", "to", "type", "where", "q", "sort", "order", "offset", "sql", "id"];

export const state = {};
let changed = () => {};
let saving = 0;

function address() {
  const pairs = new URLSearchParams(Object.entries(state).filter(([, value]) => value !== ""));
  return `${location.pathname}#${pairs}`;
}

function read() {
  const pairs = new URLSearchParams(location.hash.slice(1));
  for (const name of NAMES) state[name] = pairs.get(name) ?? "";
  if (pairs.has("key")) {
    remember(pairs.get("brain"), pairs.get("key"));
    history.replaceState(null, "", address());
  }
}

/** Changes the state. A step of a drag is `passing`, and is not a place for Back to return to. */
export function update(changes, { passing = false } = {}) {
  // Browsers allow only so many changes of address a second, so those of a drag wait.
  if (saving && !passing) history.replaceState(null, "", address());
  clearTimeout(saving);
  for (const [name, value] of Object.entries(changes)) state[name] = String(value ?? "");
  const save = () => {
    saving = 0;
    history[passing ? "replaceState" : "pushState"](null, "", address());
  };
  if (passing) saving = setTimeout(save, 150);
  else save();
  changed();
}

/** A point as the host takes it. */
export function point(text) {
  if (/^\d+$/.test(text)) return Number(text);
  return text || undefined;
}

export function watch(callback) {
  changed = callback;
  addEventListener("popstate", () => {
    read();
    changed();
  });
  read();
}

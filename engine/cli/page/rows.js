// The table: of entities, or of a query's rows.

import { call } from "./api.js";
import { counted, element, fieldsOf, isNumber, shown, time } from "./dom.js";
import { filter } from "./filter.js";
import { state, update } from "./state.js";

export const PAGE = 50;
const SQL_ROWS = 500;
const MOST_COLUMNS = 60;
export const FIRST_QUERY = "select system.type, count(*) as entities from entities group by 1 order by 2 desc";

const LABELS = new Map([["system.id", "id"], ["system.type", "type"], ["system.text", "text"], ["system.updatedAt", "written"]]);
const STAMPS = /^system\.(createdAt|updatedAt|validFrom|validTo|time)$|^timestamp$/;

export const offset = () => Math.max(0, Math.floor(Number(state.offset)) || 0);

/** Which of all the rows a page shows. */
export function paging(length, total) {
  const place = total > length && length > 0 ? `, showing ${offset() + 1} to ${offset() + length}` : "";
  return { place, more: offset() + length < total };
}

/** A row that opens its id's history. */
export function row(id, cells) {
  const made = element("tr", {}, ...cells);
  if (typeof id === "string") Object.assign(made, { tabIndex: 0 }).dataset.id = id;
  return made;
}

export function table(headings, rows) {
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
}

/** A table of maps from column to value. `heading` makes what stands over a column. */
function grid(names, rows, heading) {
  const isStamp = (name, value) => STAMPS.test(name) && typeof value === "number" && Math.abs(value) < 8e15;
  const styles = names.map((name) => {
    const sample = rows.map((fields) => fields.get(name)).find((value) => value != null);
    return { className: isNumber(sample) && !STAMPS.test(name) ? "number" : "" };
  });
  const cell = (name, value, style) => {
    const text = value == null ? "" : isStamp(name, value) ? time(value) : shown(value);
    return element("td", { ...style, title: text.length > 40 ? text : "" }, text.replace(/\r?\n/g, " ↵ "));
  };
  const line = (fields) => row(fields.get("system.id"), names.map((name, at) => cell(name, fields.get(name), styles[at])));
  return table(names.map((name, at) => Object.assign(heading(name), styles[at])), rows.map(line));
}

function sortingHeading(name, sort, order) {
  const label = LABELS.get(name) ?? name;
  if (state.q || ["system.text", "system.score"].includes(name)) return element("th", {}, label);
  const onclick = () => update({ sort: name, order: name === sort && order === "asc" ? "desc" : "asc", offset: "" });
  const ariaSort = name === sort ? `${order}ending` : null;
  return element("th", { ariaSort }, element("button", { onclick }, label));
}

/** The entities at a generation, the last written first unless a heading was clicked. */
export async function entities(asOf, signal) {
  const select = { asOf, where: filter(state.where), type: state.type || undefined };
  const [sort, order] = state.sort ? [state.sort, state.order || "asc"] : ["system.updatedAt", "desc"];
  const page = { offset: offset(), limit: PAGE };
  let found, summary, more;
  if (state.q) {
    const named = { allOf: [select.where ?? {}, { "system.id": state.q.trim() }] };
    // By words alone, since a model might have to be fetched.
    const asked = [{ where: named }, { query: state.q, mode: "text", ...page }];
    const [exact, hits] = await Promise.all(asked.map((given) => call("find", { ...select, ...given }, signal)));
    found = [...(page.offset ? [] : exact), ...hits.filter((hit) => hit.id !== exact[0]?.id)];
    summary = found.length ? "The best matches first" : "No entity has that id, or those words in its text. For a field, use the filter";
    more = hits.length === PAGE;
  } else {
    const asked = [call("find", { ...select, orderBy: sort, order, ...page }, signal), call("count", select, signal)];
    const [records, total] = await Promise.all(asked);
    const { place, more: hasMore } = paging(records.length, total);
    [found, summary, more] = [records, counted(total, "entity", "entities") + place, hasMore];
  }
  const rows = found.map((entity) => fieldsOf(entity).set("system.id", entity.id).set("system.updatedAt", entity.updatedAt));
  const all = [...new Set(rows.flatMap((fields) => [...fields.keys()]))];
  const own = all.filter((name) => !name.startsWith("system.")).sort();
  const engine = all.filter((name) => name.startsWith("system.") && !["system.id", "system.updatedAt"].includes(name));
  const names = ["system.id", ...own.slice(0, MOST_COLUMNS), ...engine, "system.updatedAt"];
  if (own.length > MOST_COLUMNS) summary += `. Click a row for all of its ${own.length} fields`;
  const example = own.map((name) => [name, rows[0].get(name)]).findLast(([, value]) => /^[\w-]{1,20}$/.test(shown(value)));
  const content = rows.length ? grid(names, rows, (name) => sortingHeading(name, sort, order)) : "";
  return { content, summary, more, example: example && `${example[0]} = ${shown(example[1])}` };
}

export async function query(asOf, signal) {
  const found = await call("sql", { asOf, text: state.sql || FIRST_QUERY, limit: SQL_ROWS + 1 }, signal);
  const rows = found.slice(0, SQL_ROWS).map((fields) => new Map(Object.entries(fields)));
  const summary = found.length > SQL_ROWS ? `The first ${SQL_ROWS} rows` : counted(rows.length, "row", "rows");
  return { content: rows.length ? grid([...rows[0].keys()], rows, (name) => element("th", {}, name)) : "", summary };
}

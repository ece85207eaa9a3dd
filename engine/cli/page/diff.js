// What differs between two moments.

import { call } from "./api.js";
import { change, compared, element } from "./dom.js";
import { PAGE, offset, paging, row, table } from "./rows.js";

const KINDS = ["modified", "added", "removed"];

/** The entities or relations of some rows of a diff, at a generation. */
async function records(changed, asOf, signal) {
  const ids = (kind) => changed.filter((entry) => entry.kind === kind).map((entry) => entry.id);
  const relation = async (id) => [id, (await call("history", { asOf, id, limit: 1 }, signal))[0]?.entity];
  const [entities, ...relations] = await Promise.all([call("batchGet", { asOf, ids: ids("entity") }, signal), ...ids("relation").map(relation)]);
  return new Map([...Object.entries(entities), ...relations]);
}

export async function differences(since, at, signal) {
  const ask = (text) => call("sql", { text: text.replace("DIFF", `diff(${since}, ${at})`) }, signal);
  const [counts, changed] = await Promise.all([
    ask("select system.change as change, count(*) as n from DIFF group by 1"),
    ask(`select system.id as id, system.kind as kind, system.change as change from DIFF
      order by system.change = 'modified' desc, 3, 2, 1 limit ${PAGE} offset ${offset()}`),
  ]);
  const [before, after] = await Promise.all([since, at].map((generation) => records(changed, generation, signal)));
  const line = ({ id, change: kind }) => {
    const fields = compared(before.get(id), after.get(id)).filter((field) => field.differs);
    const one = (field) => element("span", { className: "change" }, element("span", { className: "quiet" }, `${field.name} `), ...change(field));
    const what = element("td", { className: "wide" }, ...(fields.length ? fields.map(one) : ["its vector"]));
    return row(id, [element("td", {}, id), element("td", { className: kind }, kind), what]);
  };
  const totals = KINDS.map((kind) => counts.find((count) => count.change === kind)?.n ?? 0);
  const { place, more } = paging(changed.length, totals.reduce((sum, count) => sum + count));
  const summary = KINDS.map((kind, at) => `${totals[at].toLocaleString("en")} ${kind}`).join(", ") + place;
  const headings = ["id", "change", "fields"].map((name) => element("th", {}, name));
  return { content: changed.length ? table(headings, changed.map(line)) : "", summary, more };
}

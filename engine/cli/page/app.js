// Draws the page from the state, and changes the state from the controls.

import { brainName, call } from "./api.js";
import { earlier, setBounds, showDial } from "./dial.js";
import { differences } from "./diff.js";
import { byId, counted, element, time } from "./dom.js";
import { showHistory } from "./history.js";
import { FIRST_QUERY, PAGE, entities, offset, query } from "./rows.js";
import { point, state, update, watch } from "./state.js";

/** A question that the state has left behind is given up after so many milliseconds. */
const PATIENCE = 300;

let newest = { generation: 0 };
let moment = { generation: 0 };
let drawing = null;
let isStale = false;

/** The generation of a point, and the time at which its handle stands. */
async function resolve(text) {
  const { generation, timestamp } = await call("now", { asOf: point(text) });
  const isInstant = /^\d{4}-\d\d-\d\d/.test(text);
  const asked = isInstant ? Date.parse(/(Z|[+-]\d\d:?\d\d)$/i.test(text.slice(10)) || text.length === 10 ? text : `${text}Z`) : NaN;
  return { generation, stamp: Number.isNaN(asked) ? timestamp : asked };
}

async function describe() {
  const info = await call("info");
  newest = info;
  const totals = [counted(info.entities, "entity", "entities"), counted(info.generation, "generation", "generations")];
  byId("name").textContent = brainName();
  document.title = `${brainName()} · brainlake`;
  byId("about").textContent = totals.join(" · ");
  const types = Object.keys(info.types).map((type) => element("option", { value: type }, type));
  byId("type").replaceChildren(element("option", { value: "" }, "All types"), ...types);
  byId("type").value = state.type;
  if (info.generation > 0) setBounds(await call("historyBounds"));
}

function showControls() {
  for (const button of document.querySelectorAll("[data-tab]")) button.ariaPressed = button.dataset.tab === state.tab;
  for (const part of document.querySelectorAll("[data-for]")) part.hidden = part.dataset.for !== state.tab;
  for (const name of ["type", "where", "q", "sql"]) {
    // What is being typed is left alone until the state's own value changes.
    const [input, value] = [byId(name), state[name] || (name === "sql" ? FIRST_QUERY : "")];
    if (input.dataset.shown !== value) input.value = input.dataset.shown = value;
  }
}

function showAnswer({ content, summary, more, example }) {
  byId("rows").replaceChildren(content);
  for (const row of document.querySelectorAll("tr[data-id]")) row.classList.toggle("chosen", row.dataset.id === state.id);
  byId("summary").textContent = summary;
  byId("previous").hidden = byId("next").hidden = !more && (offset() === 0 || state.tab === "sql");
  [byId("previous").disabled, byId("next").disabled] = [offset() === 0, !more];
  if (example || !byId("where").placeholder) byId("where").placeholder = `Filter, such as ${example ?? "status = open"}`;
}

async function draw(signal) {
  showControls();
  if (!state.at || newest.generation === 0) await describe();
  byId("dial").hidden = byId("moment").hidden = newest.generation === 0;
  const [at, since] = await Promise.all([resolve(state.at), state.tab === "diff" ? resolve(state.since || "0") : null]);
  moment = at;
  for (const [id, side] of [["at", at], ["since", since]]) {
    if (side) byId(id).value = side.stamp === null ? String(side.generation) : time(side.stamp);
  }
  [byId("back").disabled, byId("forward").disabled] = [at.generation === 0, at.generation >= newest.generation];
  const ask = since ? differences(since.generation, at.generation, signal) : (state.tab === "sql" ? query : entities)(at.generation, signal);
  const answer = ask.then((answer) => {
    const generations = [since, at].filter(Boolean).map((side) => side.generation.toLocaleString("en"));
    showAnswer({ ...answer, summary: `${answer.summary} · generation ${generations.join(" to ")}` });
  });
  const parts = await Promise.allSettled([answer, newest.generation && showDial(at.stamp, since?.stamp), showHistory(at.generation, signal)]);
  const failed = parts.find((part) => part.status === "rejected");
  if (failed) throw failed.reason;
}

/** Draws one state at a time. Those that pass meanwhile are skipped, so a drag never builds a queue. */
async function redraw() {
  isStale = true;
  if (drawing) return void setTimeout((late) => late.abort(), Math.max(0, drawing.began + PATIENCE - Date.now()), drawing.stop);
  document.body.ariaBusy = true;
  while (isStale) {
    [isStale, drawing] = [false, { began: Date.now(), stop: new AbortController() }];
    const problem = await draw(drawing.stop.signal).then(() => "", (error) => error.message);
    if (drawing.stop.signal.aborted) continue;
    Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
    // Rows that answer an earlier question must not stand under this one.
    if (problem) showAnswer({ content: "", summary: "" });
  }
  drawing = null;
  document.body.ariaBusy = false;
  document.dispatchEvent(new Event("drawn"));
}

function on(id, event, changes) {
  byId(id).addEventListener(event, (happened) => {
    happened.preventDefault();
    update({ offset: "", ...changes() });
  });
}

const narrowed = () => ({ type: byId("type").value, where: byId("where").value, q: byId("q").value });
on("narrow", "submit", narrowed);
on("type", "change", narrowed);
on("query", "submit", () => ({ sql: byId("sql").value }));
on("at", "change", () => ({ at: byId("at").value.trim() }));
on("since", "change", () => ({ since: byId("since").value.trim() }));
on("back", "click", () => ({ at: moment.generation - 1 }));
on("forward", "click", () => ({ at: moment.generation + 1 }));
on("newest", "click", () => ({ at: "" }));
on("previous", "click", () => ({ offset: Math.max(0, offset() - PAGE) || "" }));
on("next", "click", () => ({ offset: offset() + PAGE }));

byId("q").addEventListener("input", ({ target }) => target.value === "" && state.q && update({ q: "", offset: "" }));
byId("sql").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("query").requestSubmit();
});
for (const button of document.querySelectorAll("[data-tab]")) {
  button.addEventListener("click", () => {
    const { tab } = button.dataset;
    update({ tab, offset: "", since: tab === "diff" && newest.generation ? state.since || earlier() : "" });
  });
}
for (const type of ["click", "keydown"]) {
  byId("rows").addEventListener(type, (event) => {
    const id = event.target.closest("tr[data-id]")?.dataset.id;
    if (id !== undefined && (event.key ?? "Enter") === "Enter") update({ id });
  });
}

watch(redraw);
redraw();

// The chart of activity, and the handles that are dragged over it.

import { call } from "./api.js";
import { byId, element, time } from "./dom.js";
import { state, update } from "./state.js";

const MOST_BARS = 400;
/** The widths of a bar, in milliseconds. Any other would beat against the rhythm of hours and days. */
const WIDTHS = [1, 10, 100, ...[1, 5, 15, 60, 300, 900, 3600, 10_800, 21_600].map((seconds) => seconds * 1000)];
const DAY = 86_400_000;
const STEPS = 2000;
const CHANGES = ["added", "updated", "removed"];
const ACTIVITY = `
  select (cast(system.validFrom as bigint) - $1) / $2 as bucket, system.change as change, count(*) as n
  from entity_versions where cast(system.validFrom as bigint) between $1 and $3 group by 1, 2`;

/** The stamps of the oldest and the newest commit, and of the handles. */
let whole = [0, 0];
let stamps = { at: 0, since: 0 };
let drawn = "";

/** The stretch of time that the dial covers. */
function range() {
  const [from, to] = [Date.parse(state.from), Date.parse(state.to)];
  return from < to ? [from, to] : [Math.min(whole[0], whole[1] - 1), whole[1]];
}

/** The time at a step of a handle, as round as the dial's scale allows. */
function stampAt(step) {
  const [from, to] = range();
  if (step === 0 || step === STEPS) return step ? to : from;
  const unit = [3_600_000, 60_000, 1000].find((unit) => unit * STEPS <= to - from) ?? 1;
  return Math.round((from + ((to - from) * step) / STEPS) / unit) * unit;
}

/** Where a comparison begins: a tenth of the dial back, so that its handle is plain to see. */
export const earlier = () => new Date(stampAt(Math.max(0, byId("handle").valueAsNumber - STEPS / 10))).toISOString();

/** Scales the dial so that a time lies so far along it. By default the moment goes in the middle. */
function zoom(factor, around = stamps.at, along = 0.5) {
  const [from, to] = range();
  const length = (to - from) * factor;
  const start = Math.round(Math.min(Math.max(around - length * along, whole[0]), whole[1] - length));
  const end = start + Math.round(length);
  const kept = [Math.max(start, whole[0]), Math.min(end, whole[1])];
  const isWhole = start <= whole[0] && end >= whole[1];
  const [first, last] = kept.map((stamp) => (isWhole ? "" : new Date(stamp).toISOString()));
  if (isWhole || kept[1] - kept[0] >= 10) update({ from: first, to: last }, { passing: true });
}

async function drawChart([from, to]) {
  const least = (to - from) / MOST_BARS;
  const width = WIDTHS.find((width) => width >= least) ?? Math.ceil(least / DAY) * DAY;
  const origin = Math.floor(from / width) * width;
  const rows = await call("sql", { text: ACTIVITY, params: [origin, width, to] });
  const tops = new Array(MOST_BARS + 2).fill(0);
  const paths = CHANGES.map((change) => {
    const bars = rows.filter((row) => row.change === change).map(({ bucket, n }) => {
      tops[bucket] += n;
      return `M${bucket} ${-tops[bucket]}h.85v${n}h-.85z`;
    });
    const path = document.createElementNS(byId("chart").namespaceURI, "path");
    path.setAttribute("class", change);
    path.setAttribute("d", bars.join(""));
    return path;
  });
  const height = Math.max(1, ...tops) * 1.1;
  byId("chart").setAttribute("viewBox", `${(from - origin) / width} ${-height} ${(to - from) / width} ${height}`);
  byId("chart").replaceChildren(...paths);
  const length = to - from > 8 * DAY ? 10 : to - from > 600_000 ? 16 : 24;
  const tick = (part) => element("span", {}, time(Math.round(from + (to - from) * part)).slice(0, length));
  byId("ticks").replaceChildren(...[0, 0.25, 0.5, 0.75, 1].map(tick));
}

/** Shades what lies after the moment and, in a comparison, what lies between the two. */
function shade() {
  const [at, since] = ["handle", "start-handle"].map((id) => (byId(id).valueAsNumber / STEPS) * 100);
  byId("future").style.left = `${at}%`;
  Object.assign(byId("between").style, { left: `${Math.min(at, since)}%`, right: `${100 - Math.max(at, since)}%` });
}

export function setBounds(bounds) {
  whole = [bounds.oldest.timestamp, bounds.newest.timestamp];
}

/** Puts the handles at two times, of which `since` is there only in a comparison. */
export async function showDial(at, since) {
  const [from, to] = range();
  stamps = { at: at ?? from, since: since ?? from };
  for (const [id, stamp] of [["handle", stamps.at], ["start-handle", stamps.since]]) {
    const handle = byId(id);
    const isThere = handle.matches(":active") || stampAt(handle.valueAsNumber) === stamp;
    if (!isThere) handle.value = ((stamp - from) / (to - from)) * STEPS;
    handle.classList.toggle("outside", stamp < from || stamp > to);
    handle.ariaValueText = time(stamp);
  }
  byId("start-handle").hidden = byId("between").hidden = state.tab !== "diff";
  shade();
  if (drawn !== `${from} ${to} ${whole}`) {
    await drawChart([from, to]);
    drawn = `${from} ${to} ${whole}`;
  }
}

for (const [id, name] of [["handle", "at"], ["start-handle", "since"]]) {
  byId(id).addEventListener("input", ({ target }) => {
    shade();
    update({ [name]: new Date(stampAt(target.valueAsNumber)).toISOString(), offset: "" }, { passing: true });
  });
}
byId("zoom-in").addEventListener("click", () => zoom(1 / 4));
byId("zoom-out").addEventListener("click", () => zoom(4));
byId("zoom-all").addEventListener("click", () => update({ from: "", to: "" }));
byId("track").addEventListener("wheel", (event) => {
  event.preventDefault();
  const [[from, to], box] = [range(), byId("track").getBoundingClientRect()];
  const along = (event.clientX - box.left) / box.width;
  zoom(Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 300))), from + (to - from) * along, along);
});

// The versions of one id, with what each changed.

import { call } from "./api.js";
import { byId, change, compared, counted, element, shown, time } from "./dom.js";
import { state, update } from "./state.js";

const MOST = 200;

function item(version, before, isCurrent) {
  const fields = version.entity ? compared(before?.entity, version.entity) : [];
  const isMarked = (field) => field.differs && before?.entity;
  const entry = (field) => [element("dt", {}, field.name), element("dd", {}, ...(isMarked(field) ? change(field) : [shown(field.now)]))];
  const onclick = () => update({ at: version.generation, offset: "" });
  return element(
    "li",
    { className: isCurrent ? "current" : "" },
    element("button", { onclick, title: `Go to generation ${version.generation}` }, time(version.timestamp)),
    element("span", { className: "quiet" }, ` ${version.change}`),
    element("dl", {}, ...fields.flatMap(entry)),
  );
}

/** Shows the chosen id's history, and marks the version that is in force at a generation. */
export async function showHistory(generation, signal) {
  const [panel, id] = [byId("history"), state.id];
  if (id) {
    // One more is read than is shown, to tell what the oldest changed.
    const versions = await call("history", { id, limit: MOST + 1 }, signal);
    const current = versions.findLast((version) => version.generation <= generation);
    const items = versions.map((version, at) => item(version, versions[at - 1], version === current));
    const close = element("button", { ariaLabel: "Close", onclick: () => update({ id: "" }) }, "×");
    const count = versions.length > MOST ? `The newest ${MOST} versions` : counted(versions.length, "version", "versions");
    panel.replaceChildren(
      element("div", { className: "bar" }, element("h2", {}, id), close),
      element("div", { className: "quiet" }, `${count}, newest first`),
      element("ol", {}, ...items.slice(-MOST).reverse()),
    );
  }
  panel.hidden = !id;
}

// Calls to the host.

const BRAIN = "brainlake-brain";
const KEY = "brainlake-key";
const NO_KEY = "This page needs the key of this run. Open the address that `brainlake ui` printed, then come back.";

/** Keeps what `brainlake ui` printed, for this tab and for any other that opens a shared address. */
export function remember(brain, key) {
  localStorage.setItem(BRAIN, brain);
  localStorage.setItem(KEY, key);
}

export const brainName = () => localStorage.getItem(BRAIN) ?? "brain";

/** Reads JSON. A number that JavaScript would round or respell, such as 2**53 + 1 or 1.0, keeps its text. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );
}

/** Goes through a door of the brain. A refusal is thrown, with its message. */
export async function call(door, given = {}, signal = undefined) {
  const headers = { authorization: `Bearer ${localStorage.getItem(KEY)}` };
  const url = `v1/brains/${encodeURIComponent(brainName())}/${door}`;
  const request = fetch(url, { method: "POST", headers, body: JSON.stringify(given), signal });
  const response = await request.catch(() => {
    throw new Error("The host does not answer. Is `brainlake ui` still running?");
  });
  const answer = parse(await response.text());
  if (response.ok) return answer;
  throw new Error(response.status === 401 ? NO_KEY : answer.error.message);
}

// What the views share: the server, its last state, and the order of a person's commands.

export const $ = (selector, root = document) => root.querySelector(selector);
export const count = (number) => number.toLocaleString("en");
export const MARKS = { person: "●", imported: "■", propagated: "○", guess: "?" };
export const shared = { state: null, view: null, onState: () => {} };

/** An element. Strings become text nodes, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  made.textContent = text;
  return place(made, attributes);
}

export function place(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
  return target;
}

export async function api(path, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ run: shared.key, ...body }),
  };
  const response = await fetch(`/api/${path}`, post).catch(() => {
    throw new Error("The server does not answer, so this is not saved. Start fls label again.");
  });
  const answer = await response.json().catch(() => ({ error: "The server failed. See its terminal." }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

let fading;
export function say(text, error = false) {
  Object.assign($("#toast"), { textContent: text, className: error ? "error" : "" });
  clearTimeout(fading);
  fading = setTimeout(() => ($("#toast").textContent = ""), error ? 12000 : 4000);
}

export async function refresh() {
  shared.state = await api("state");
  shared.key ??= shared.state.key;
  if (shared.state.error) say(shared.state.error, true);
  shared.onState();
}

let busy = false;
/** Run one command at a time. A key pressed meanwhile is dropped: it would label an unseen page. */
export async function command(work) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  try {
    await work();
  } catch (error) {
    say(error.message, true);
  } finally {
    document.body.ariaBusy = busy = false;
  }
}

/** Storage that belongs to this tab and run, and outlives a reload. */
export const memory = {
  get: (name, otherwise) => JSON.parse(sessionStorage.getItem(shared.key + name)) ?? otherwise,
  set: (name, value) => sessionStorage.setItem(shared.key + name, JSON.stringify(value)),
};

/** Send a change, and only once it is on disk say so. Each tab undoes its own changes. */
export async function save(path, body, words) {
  const answer = await api(path, body);
  if (answer.actions.length) {
    memory.set("undo", [...memory.get("undo", []).slice(-500), { actions: answer.actions, words }]);
    say(`Saved: ${words}`);
  }
  refresh().catch(() => {});
  return answer;
}

export const colourOf = (name) => shared.state.classes.find((c) => c.name === name)?.colour ?? "#fff3c4";

export function describe(segment) {
  const { unit } = shared.state;
  const [range, size] = [segment.range, segment.size].map((value) => +value.toPrecision(3));
  return [
    `Frame ${segment.frame}`,
    `range ${range} ${unit}`,
    `length ${size} ${unit}`,
    segment.track !== null && `track ${segment.track}`,
    segment.label ? `label: ${segment.label} (${segment.origin})` : "no label",
    segment.guess && `guess: ${segment.guess}, ${Math.round(100 * segment.confidence)}%`,
  ].filter(Boolean).join(" · ");
}

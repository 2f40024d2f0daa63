// Starts the app, and serves what both views have: classes, dialogs, undo and the keyboard.

import { $, api, command, count, element, memory, refresh, save, say, shared } from "./core.js";
import { gridView } from "./grid.js";

const CLASS_KEYS = "b1234567890qwertyuiop"; // background comes first
const ORIGINS = ["person", "imported", "propagated"];
const total = (own) => ORIGINS.reduce((sum, origin) => sum + own[origin], 0);
let drawn, massing = false;

function bar(own, whole) {
  return ORIGINS.map((origin) => {
    const part = element("span", { className: origin });
    part.style.width = `${(100 * own[origin]) / whole}%`;
    return part;
  });
}

function drawClasses(classes) {
  const most = Math.max(1, ...classes.map(total));
  $("#classes").replaceChildren(...classes.map((own, at) => {
    const title = `${own.name}: ${ORIGINS.map((origin) => `${count(own[origin])} ${origin}`).join(", ")}`;
    const item = element("li", {},
      element("button", { className: "apply", title, onclick: () => command(() => shared.view.apply(own.name)) },
        element("kbd", {}, CLASS_KEYS[at]?.toUpperCase() ?? ""),
        element("span", { className: "name" }, own.name),
        element("span", { className: "count faint" }, count(total(own)))),
      element("button", { className: "rename faint", title: "Rename or merge", disabled: !at, onclick: () => rename(own.name) }, "✎"),
      element("div", { className: "bar" }, ...bar(own, most)));
    item.style.setProperty("--colour", own.colour);
    return item;
  }));
  const options = () => classes.map(({ name }) => element("option", { value: name }, name));
  const filter = $("#filters select"), chosen = filter.value;
  filter.replaceChildren(element("option", { value: "" }, "any"), ...options());
  filter.value = chosen;
  if (filter.selectedIndex < 0) $("#filters").reset();
  $("#known").replaceChildren(...options());
}

shared.onState = () => {
  const { state } = shared;
  if (drawn !== (drawn = JSON.stringify(state.classes))) drawClasses(state.classes);
  const sums = Object.fromEntries(ORIGINS.map((origin) => [origin, state.classes.reduce((sum, own) => sum + own[origin], 0)]));
  document.title = `${state.archive} · fls label`;
  $("#archive").textContent = state.archive;
  $("#total").textContent = `${count(total(sums))} of ${count(state.segments)} labelled`;
  $("#progress").replaceChildren(...bar(sums, state.segments));
  $("#whole-track").hidden = !state.tracks;
  for (const unit of document.querySelectorAll(".unit")) unit.textContent = state.unit;
  const done = (left) => `${Math.floor(100 - (100 * left) / state.parts)}%`;
  $("#status").textContent = [
    `Run ${state.run}`,
    state.unloaded ? `Loading: ${done(state.unloaded)}` : state.undescribed && `Measuring features: ${done(state.undescribed)}`,
    state.mass && `Mass labelling: ${done(state.parts - state.mass.parts)}`,
    state.learning ? "Model: learning…" : state.model ? "Model: up to date" : "Model: needs two classes",
  ].filter(Boolean).join("\n");
  if (shared.view !== gridView || $("dialog[open]")) return;
  if (massing && !state.mass) command(() => ((massing = false), gridView.show({ mode: "audit" })));
  else if (gridView.waiting()) command(() => gridView.reload());
};

function ask(title, note, value, then) {
  const dialog = $("#naming");
  $("h2", dialog).textContent = title;
  $("p", dialog).textContent = note;
  $("input", dialog).value = value;
  $("form", dialog).onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    command(() => then($("input", dialog).value));
  };
  dialog.showModal();
  $("input", dialog).select();
}

function newClass(label = true) {
  const chosen = label ? shared.view.selection() : 0;
  const title = chosen ? `Label ${chosen} as…` : "New class";
  ask(title, chosen ? "A new class, or one that exists." : "", "", async (text) => {
    const { name } = await save("class", { name: text }, `the class ${text}`);
    await refresh();
    if (chosen) await shared.view.apply(name);
  });
}

function rename(old) {
  ask(`Rename ${old}`, "The name of another class merges the two. Z undoes either.", old, async (name) => {
    await save("class", { old, name, merge: true }, `${old} → ${name}`);
    await refresh();
    await shared.view.reload();
  });
}

async function undo(actions, words) {
  await api("undo", { actions });
  memory.set("undo", memory.get("undo", []).filter((step) => step.actions[0] !== actions[0]));
  say(`Undone: ${words}`);
  massing = false;
  await refresh();
  await shared.view.reload(actions[0]);
}

async function undoLast() {
  const last = memory.get("undo", []).at(-1);
  await (last ? undo(last.actions, last.words) : say("This tab has nothing to undo. History has every change."));
}

async function history() {
  const rows = (await api("history")).map(({ action, kind, note, size, time, undone }) => {
    const cells = [new Date(`${time}Z`).toLocaleString(), kind, note, size ? count(size) : ""];
    const onclick = () => command(() => ($("#history").close(), undo([action], `${kind} ${note}`)));
    return element("tr", { className: undone ? "undone" : "" },
      ...cells.map((text) => element("td", {}, text)),
      element("td", {}, undone ? "" : element("button", { onclick }, "Undo")));
  });
  $("#history table").replaceChildren(...(rows.length ? rows : ["Nothing has been labelled yet."]));
  $("#history").showModal();
}

async function massLabel() {
  const { counts } = await api("mass"), dialog = $("#mass"), slider = $("input", dialog);
  slider.oninput = () => {
    $("output", dialog).textContent = `${slider.value}% sure or more: about ${count(counts[slider.value])} of ${count(counts[0])} segments`;
  };
  slider.oninput();
  $("form", dialog).onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    command(async () => {
      await save("mass", { min_confidence: slider.value / 100 }, "the start of a mass labelling");
      await refresh();
      massing = true;
    });
  };
  dialog.showModal();
}

const keys = {
  enter: () => (shared.view.proposal() ? shared.view.apply(shared.view.proposal()) : shared.view.selection() && newClass()),
  delete: () => shared.view.apply(null),
  backspace: () => shared.view.apply(null),
  n: () => newClass(),
  z: undoLast,
  m: massLabel,
  "?": () => $("#help").showModal(),
};

function press(key) {
  const own = shared.state.classes[CLASS_KEYS.indexOf(key)];
  return shared.view.keys[key] ?? keys[key] ?? (key.length === 1 && own && (() => shared.view.apply(own.name)));
}

document.onkeydown = (event) => {
  const { target, shiftKey } = event;
  if (!shared.view || $("dialog[open]")) return;
  // The digit row gives class keys on any keyboard layout, with Shift too.
  const key = /^[-/=,.?]$/.test(event.key) ? event.key : (event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toLowerCase());
  if (target.matches("input:not([type=checkbox]), select")) {
    if (key === "escape" || (key === "enter" && !target.closest("#settings"))) target.blur();
    return;
  }
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (target.matches("button") && (key === "enter" || key === " ")) return; // reached with Tab
  const own = shiftKey && key.length === 1 && key !== "b" && shared.state.classes[CLASS_KEYS.indexOf(key)];
  const work = own ? () => rename(own.name) : shiftKey && key === "z" ? history : press(key);
  if (!work) return;
  event.preventDefault();
  if (!event.repeat || /^(arrow|[,.])/.test(key)) command(work);
};

// A control that kept the focus after a click would take the next Enter or Space.
const release = () => $("dialog[open]") || document.activeElement.blur();
document.addEventListener("click", (event) => event.detail && event.target.closest("button, #whole-track") && release());
document.addEventListener("change", (event) => event.target.matches("select") && release());
for (const dialog of document.querySelectorAll("dialog")) {
  $(".close", dialog).onclick = () => dialog.close();
  dialog.onclose = release;
}

const BUTTONS = {
  confirm: "enter", skip: " ", like: "l", "open-frame": "f", undo: "z", "open-mass": "m", "open-help": "?",
  back: "escape", previous: "arrowleft", following: "arrowright", play: " ", enhanced: "v", "open-settings": "s",
};
for (const [id, key] of Object.entries(BUTTONS)) $(`#${id}`).onclick = () => command(press(key));
$("#open-history").onclick = () => command(history);
$("#new-class").onclick = () => newClass(false);

await command(async () => {
  await refresh();
  shared.view = gridView;
  await gridView.start();
});
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, 1000));
  if (!document.hidden) await refresh().catch(() => ($("#status").textContent = "The server does not answer."));
}

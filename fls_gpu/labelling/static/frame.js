// The frame view: outlines on the fan, playback, drawn boxes and trial settings.

import { $, MARKS, api, colourOf, command, describe, element, place, save, say, shape, shared } from "./core.js";
import { gridView } from "./grid.js";
import { drawProfile } from "./profile.js";

const AROUND = 10; // playback loops over this many frames on each side
const fan = $("#fan");
let view, number = 0, beam = null, settings = null, enhanced = false;
let selected = null; // a segment, a stored box, or a box just drawn: { box }
let followed = null, zoom = null, playing = null, asked = 0, changed = false;

const rectangle = ([left, top, right, bottom], pad = 0) => ({
  x: Math.min(left, right) - pad,
  y: Math.min(top, bottom) - pad,
  width: Math.abs(right - left) + 2 * pad,
  height: Math.abs(bottom - top) + 2 * pad,
});

async function load(frame) {
  const mine = ++asked;
  frame = Math.max(0, Math.min(frame, shared.state.frames - 1));
  const answer = await api("frame", { frame, enhanced, settings });
  if (mine !== asked) return;
  [view, number] = [answer, frame];
  selected = view.segments.find((own) => own.id === followed?.id || (own.track ?? -1) === followed?.track) ?? null;
  beam = Math.min(beam ?? selected?.beam ?? view.bearings.length >> 1, view.bearings.length - 1);
  place($("image", fan), { href: view.image, width: view.width, height: view.height });
  $("#frame-number").value = number;
  const found = `${view.count} segments${settings ? " with the trial settings" : ""}`;
  $("#frame-title").textContent = [found, view.source, view.time && `${view.time} UTC`].filter(Boolean).join(" · ");
  if (!$("#fields").children.length) {
    const field = ([name, value]) => element("label", {}, name.replace("segment.", ""), element("input", { name, defaultValue: value }));
    $("#fields").append(...Object.entries(view.settings).map(field));
  }
  draw();
  if (!playing) await profile();
}

function draw() {
  fan.setAttribute("viewBox", (zoom ?? [0, 0, view.width, view.height]).join(" "));
  const mark = (own, words) => {
    const fill = colourOf(own.label ?? own.guess);
    const [x, y] = own.mark ?? [own.box[2], own.box[1]];
    return shape("text", { x: x + 2, y: y - 3, fill }, MARKS[own.origin ?? "guess"] + words);
  };
  $("#marks").replaceChildren(
    ...view.segments.filter((own) => own.label ?? own.guess).map((own) => mark(own, "")),
    ...view.boxes.flatMap((own) => [shape("rect", { ...rectangle(own.box), stroke: own.colour }), mark(own, ` ${own.label}`)]),
    ...(selected ? [shape("rect", { ...rectangle(selected.box, 6), class: "selected" })] : []),
  );
  const angle = (view.bearings[beam] * Math.PI) / 180;
  const [[x1, y1], [x2, y2]] = view.reach.map((r) => [view.apex[0] + r * Math.sin(angle), view.apex[1] - r * Math.cos(angle)]);
  place($("#beam"), { x1, y1, x2, y2 });
  let words = "Click a segment to label it, drag a box round a missed object, or turn the wheel to zoom.";
  if (selected?.id !== undefined) words = describe(selected);
  else if (selected?.label) words = `Box: ${selected.label} (${selected.origin}). Delete removes it.`;
  else if (selected) words = "Press a class's key, or N, to label the box.";
  $("#frame-detail").textContent = words;
}

const profile = async () => drawProfile(await api("profile", { frame: number, beam, settings }), beam);

async function select(chosen, onBeam = chosen?.beam ?? beam) {
  selected = chosen;
  followed = chosen?.id === undefined ? null : chosen;
  beam = Math.max(0, Math.min(onBeam, view.bearings.length - 1));
  draw();
  await profile();
}

function pixel(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(fan.getScreenCTM().inverse());
  return [x, y];
}

function pick([x, y]) {
  const size = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
  const under = ({ box }) => box[0] - 4 <= x && x <= box[2] + 4 && box[1] - 4 <= y && y <= box[3] + 4;
  const bearing = (Math.atan2(x - view.apex[0], view.apex[1] - y) * 180) / Math.PI;
  const errors = view.bearings.map((own) => Math.abs(own - bearing));
  const [smallest = null] = [...view.boxes, ...view.segments].filter(under).sort((a, b) => size(a) - size(b));
  return select(smallest, errors.indexOf(Math.min(...errors)));
}

fan.onpointerdown = (down) => {
  if (down.button) return;
  const start = pixel(down);
  fan.setPointerCapture(down.pointerId);
  fan.onpointermove = (event) => place($("#drawn"), rectangle([...start, ...pixel(event)]));
  fan.onpointerup = (up) => {
    fan.onpointermove = fan.onpointerup = null;
    place($("#drawn"), { width: 0, height: 0 });
    const dragged = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > 5;
    command(() => (stop(), dragged ? select({ box: [...start, ...pixel(up)] }) : pick(start)));
  };
};

fan.onwheel = (event) => {
  event.preventDefault();
  const [x, y] = pixel(event), [left, top, width, height] = zoom ?? [0, 0, view.width, view.height];
  const by = Math.max(Math.exp(event.deltaY / 400), 80 / width);
  zoom = width * by < view.width ? [x + (left - x) * by, y + (top - y) * by, width * by, height * by] : null;
  draw();
};

function stop() {
  playing = null;
  asked += 1;
  $("#play").ariaPressed = false;
}

async function play() {
  const mine = (playing = { home: number });
  const [first, last] = [Math.max(0, number - AROUND), Math.min(number + AROUND, shared.state.frames - 1)];
  $("#play").ariaPressed = true;
  while (playing === mine) {
    const pause = new Promise((resolve) => setTimeout(resolve, 140));
    await Promise.all([load(number < last ? number + 1 : first), pause]);
  }
}

async function togglePlay() {
  if (!playing) return void play().catch((error) => (stop(), say(error.message, true)));
  const { home } = playing;
  stop();
  await load(home);
}

const typed = () => Object.fromEntries(new FormData($("#settings")));
const go = (frame) => (stop(), load(frame));
const cycle = (step) => view.count && select(view.segments.at((view.segments.indexOf(selected) + step) % view.count));

async function tryOut(trial) {
  const before = settings;
  settings = trial;
  await go(number).catch((error) => {
    settings = before;
    throw error;
  });
}

$("#settings").onsubmit = (event) => (event.preventDefault(), command(() => tryOut(typed())));
$("#settings").onreset = () => void command(() => tryOut(null));
$("#frame-number").onchange = (event) => command(() => go(Math.round(event.target.value)));
$("#save-config").onclick = () => command(async () => {
  const { path } = await api("config", { name: $("#config-name").value, settings: typed() });
  $("#saved-config").textContent = `Saved for fls run --config: ${path}`;
});

function switchTo(other) {
  shared.view = other;
  $("#frame-view").hidden = other !== frameView;
  $("#grid-view").hidden = other === frameView;
  gridView.fit();
}

async function close() {
  stop();
  switchTo(gridView);
  if (changed) await gridView.reload();
}

export const frameView = {
  async open(segment) {
    [followed, beam, zoom, changed] = [segment, null, null, false];
    switchTo(frameView);
    await load(segment?.frame ?? number);
  },

  selection: () => (selected ? 1 : 0),
  proposal: () => selected?.label ?? selected?.guess,
  reload: () => ((changed = true), go(number)),

  async apply(name) {
    if (!selected) return;
    const { id, label_id, box } = selected, words = name === null ? "1 unlabelled" : `1 × ${name}`;
    if (id !== undefined) await save("label", { name, ids: [id], track: $("#whole-track input").checked }, words);
    else if (label_id === undefined) name === null || (await save("box", { frame: number, box, name }, `a box of ${name}`));
    else await save("label", { name, frame: number, label_ids: [label_id] }, words);
    await this.reload();
  },

  keys: {
    escape: close,
    f: close,
    " ": togglePlay,
    arrowleft: () => go(number - 1),
    arrowright: () => go(number + 1),
    arrowup: () => settings || cycle(1),
    arrowdown: () => settings || cycle(-1),
    ",": () => select(selected, beam - 1),
    ".": () => select(selected, beam + 1),
    l: () => followed && (switchTo(gridView), stop(), gridView.show({ mode: "similar", like: followed.id })),
    v: () => (($("#enhanced").ariaPressed = enhanced = !enhanced), load(number)),
    s: () => ($("#open-settings").ariaPressed = !($("#settings").hidden = !$("#settings").hidden)),
  },
};

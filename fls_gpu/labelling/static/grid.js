// The grid of look-alike segments.

import { $, api, colourOf, command, count, describe, element, memory, save, shared } from "./core.js";
import { frameView } from "./frame.js";

const MODES = {
  guided: ["g", "Guided"],
  clusters: ["k", "Clusters", "Look-alikes, unlike what has labels"],
  suggestions: ["s", "Suggestions", "The model's surest guesses"],
  doubtful: ["d", "Doubtful", "The model's least sure guesses"],
  rare: ["h", "Rare", "The kind least like any label"],
  review: ["v", "Review", "Labelled segments that the model believes least"],
  audit: ["j", "Audit", "A random sample of the mass labelling"],
  similar: [null, "More like this", "The nearest to the one you chose"],
};
const filters = $("#filters");
let query = { mode: "guided" }, turn = 0, skip = [];
let page = { tiles: [] }; // a tile's `state` is "in", "odd" (not this class) or "later"
let cursor = 0, columns = 13, picking = false;
const earlier = new Map(); // the page that an action labelled, shown again if it is undone

const ids = (state) => page.tiles.filter((tile) => tile.state === state).map((tile) => tile.id);

async function load() {
  $("#grid").ariaBusy = true;
  $("#whole-track input").checked = memory.get("track", true);
  try {
    // Until the next page is here, no key may label the last one again.
    page = { tiles: [] };
    page = await api("page", { query: { ...query, track: $("#whole-track input").checked }, turn, skip: skip.slice(-5000) });
    for (const tile of page.tiles) tile.state = "in";
    cursor = 0;
    picking = false;
    await showAudit();
  } finally {
    $("#grid").ariaBusy = false;
    draw();
  }
}

async function showAudit() {
  const audit = query.mode === "audit" && !shared.state.mass && (await api("audit"));
  $("#audit").hidden = !audit;
  if (!audit) return;
  const checked = audit.right + audit.wrong;
  const [low, high, share] = [...audit.interval, audit.right / checked].map((x) => `${(100 * x).toFixed(1)}%`);
  $("#audit").textContent =
    `${checked} of ${checked + audit.pending} checked, drawn at random from ${count(audit.size)} propagated labels. ` +
    (audit.pending ? "Click out the wrong ones and confirm the rest." : `Precision ${share} (95% interval ${low} to ${high}).`);
}

function emptyText() {
  if (!page.mode) return "No page. Press Space to ask again.";
  if (shared.state.mass) return "Mass labelling…";
  if (page.incomplete) return "Nothing yet; still loading…";
  if (skip.length && query.mode !== "audit") return "That was the last page. Press Space to go round again.";
  if (query.mode === "audit") return $("#audit").hidden ? "There is no mass labelling to audit. Press M to make one." : "Nothing more to check here.";
  if (query.mode === "review") return "No labelled segment passes the filters.";
  return "No unlabelled segment passes the filters. Press V to review the labels.";
}

function draw() {
  const tiles = page.tiles.map((tile, at) => {
    const name = tile.label ?? tile.guess;
    const sure = `${Math.round(100 * tile.confidence)}%`;
    const words = tile.label ?? (name === page.proposal ? sure : `${name} ${sure}`);
    const tag = element("i", { className: tile.origin ?? "guess", hidden: !name }, words);
    tag.style.setProperty("--colour", colourOf(name));
    const node = element("div", {}, element("img", { src: tile.image, alt: describe(tile) }), tag);
    node.dataset.id = tile.id;
    node.onclick = () => toggle(at);
    node.oncontextmenu = (event) => (event.preventDefault(), cut(at));
    node.onmousemove = () => cursor !== at && point(at);
    return node;
  });
  $("#grid").replaceChildren(...(tiles.length ? tiles : [element("p", { className: "faint" }, emptyText())]));
  for (const button of $("#modes").children) button.ariaPressed = button.name === query.mode;
  $("#origin-filter").hidden = query.mode !== "review";
  filters.inert = query.mode === "audit";
  $("#page-note").textContent = tiles.length ? `${MODES[page.mode][1]}: ${MODES[page.mode][2].replace(/^./, (c) => c.toLowerCase())}` : "";
  fit();
  update();
}

/** The largest tiles, up to 150 pixels, with which the page needs no scrolling. */
function fit() {
  const { clientWidth: width, clientHeight: height } = $("#grid");
  if (!width) return;
  columns = Math.ceil(width / 150);
  while (Math.ceil(page.tiles.length / columns) * (width / columns) > height && width / columns > 72) columns++;
  $("#grid").style.setProperty("--columns", columns);
}

function update() {
  page.tiles.forEach((tile, at) => {
    $("#grid").children[at].className = `tile ${tile.state}${at === cursor ? " cursor" : ""}`;
  });
  const chosen = ids("in").length;
  const words = page.proposal ? ` Label ${chosen} as ${page.proposal}` : ` Name these ${chosen}…`;
  $("#confirm").replaceChildren(element("kbd", {}, "Enter"), page.tiles.length ? words : " Confirm");
  for (const id of ["#confirm", "#like", "#open-frame"]) $(id).disabled = !page.tiles.length;
  $("#detail").textContent = page.tiles[cursor] ? describe(page.tiles[cursor]) : "";
}

function point(at) {
  cursor = Math.max(0, Math.min(at, page.tiles.length - 1));
  update();
}

function move(step) {
  point(cursor + step);
  $(".tile.cursor")?.scrollIntoView({ block: "nearest" });
}

function toggle(at) {
  const tile = page.tiles[at];
  if (tile) tile.state = tile.state !== "in" ? "in" : picking ? "later" : "odd";
  point(at);
}

function cut(from) {
  page.tiles.forEach((tile, at) => {
    if (at >= from) tile.state = "later";
    else if (tile.state === "later" && !picking) tile.state = "in";
  });
  point(from);
}

function selectAll() {
  picking = ids("in").length === page.tiles.length;
  for (const tile of page.tiles) tile.state = picking ? "later" : "in";
  update();
}

async function advance(passed) {
  skip = page.tiles.length ? [...skip, ...passed] : [];
  turn += 1;
  await load();
}

async function show(changes) {
  query = { ...query, ...changes };
  if (query.mode !== "similar") memory.set("mode", query.mode);
  skip = [];
  await load();
}

async function readFilters() {
  const form = new FormData(filters);
  const limits = (name, per = 1) => form.getAll(name).map((text) => (text.trim() ? text / per : null));
  const times = form.getAll("time").map((text) => text.trim());
  const frame = times.every((text) => /^\d*$/.test(text)) ? limits("time") : (await api("frames", { times })).frames;
  const [name, origin] = [form.get("name") || null, form.get("origin") || null];
  await show({ name, origin, frame, range: limits("range"), size: limits("size"), confidence: limits("confidence", 100) });
}

export const gridView = {
  async start() {
    for (const [mode, [key, title, hint = "Whichever page teaches most"]] of Object.entries(MODES)) {
      if (!key) continue;
      this.keys[key] = () => show({ mode });
      const onclick = () => command(this.keys[key]);
      $("#modes").append(element("button", { name: mode, title: hint, onclick }, element("kbd", {}, key.toUpperCase()), ` ${title}`));
    }
    filters.onchange = () => command(readFilters);
    filters.onreset = () => setTimeout(filters.onchange);
    filters.onsubmit = (event) => event.preventDefault();
    $("#whole-track input").onchange = (event) => memory.set("track", event.target.checked);
    window.onresize = fit;
    const allLabelled = shared.state.classes.reduce((sum, c) => sum + c.person + c.imported + c.propagated, 0) === shared.state.segments;
    await show({ mode: memory.get("mode", allLabelled ? "review" : "guided") });
  },

  show,
  fit,
  selection: () => ids("in").length,
  proposal: () => page.proposal,
  waiting: () => !page.tiles.length && page.incomplete,

  /** Label the selection with a class or, given null, remove its labels. */
  async apply(name) {
    const [chosen, odd] = [ids("in"), name === null ? [] : ids("odd")];
    if (!chosen.length && !odd.length) return;
    const body = { name, ids: chosen, odd, track: $("#whole-track input").checked && query.mode !== "audit" };
    const { actions } = await save("label", body, name === null ? `${chosen.length} unlabelled` : `${chosen.length} × ${name}`);
    earlier.set(actions[0], { page, query, skip });
    if (earlier.size > 30) earlier.delete(earlier.keys().next().value);
    await advance(query.mode === "review" ? chosen : []);
  },

  async reload(undone) {
    if (!earlier.has(undone)) return load();
    ({ page, query, skip } = earlier.get(undone));
    await showAudit();
    draw();
  },

  keys: {
    " ": () => advance(page.tiles.map((tile) => tile.id)),
    x: () => toggle(cursor),
    c: () => cut(cursor),
    a: selectAll,
    l: () => page.tiles[cursor] && show({ mode: "similar", like: page.tiles[cursor].id }),
    f: () => frameView.open(page.tiles[cursor]),
    "/": () => $("select", filters).focus(),
    "=": () => $("#whole-track input").click(),
    escape: () => query.mode === "similar" && show({ mode: memory.get("mode", "guided") }),
    arrowleft: () => move(-1),
    arrowright: () => move(1),
    arrowup: () => move(-columns),
    arrowdown: () => move(columns),
  },
};

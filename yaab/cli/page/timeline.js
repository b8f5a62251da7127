"use strict";
// Stored text reaches the page only as text nodes, through `make` and `fill`.

const PAGE = 200;
const SHOWN = 6;
const MOST_ROWS = 2000;
const LONG_LINE = 70;
const ESCAPED = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;
const WAITS = { resumed: "waited", woke: "waited", continued: "after", recovered: "taken over after" };
const ENDINGS = { timed_out: ["retried", "!"], closed: ["cancelled", "\u00d7"] };
const REMARKS = { queued: "a request was submitted", dropped: "a cancel dropped the queued requests" };
const FILTERS = {
  trouble: (event) =>
    event.retries ||
    ["failed", "cancelled", "abandoned", "continued", "recovered"].includes(event.kind) ||
    ["refused", "dropped"].includes(event.kind) ||
    event.endings?.some(({ outcome }) => outcome === "timed_out"),
  pauses: (event) => event.endings || ["paused", "resumed", "waiting", "woke"].includes(event.kind),
};

const byId = (id) => document.getElementById(id);
const thread = JSON.parse(byId("data").textContent);
const events = thread.events;
let matches = events;
let first = 0;

const safe = (text) =>
  String(text).replace(ESCAPED, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
const number = (count) => count.toLocaleString("en");
const sum = (items, amount) => items.reduce((total, item) => total + (amount(item) || 0), 0);
const clock = (us) => `${new Date(us / 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`;

function fill(element, children) {
  const nodes = document.createDocumentFragment();
  for (const child of children) nodes.append(child instanceof Node ? child : safe(child));
  element.replaceChildren(nodes);
  return element;
}

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  return fill(element, children);
}

function took(us) {
  const units = [[864e8, "d"], [36e8, "h"], [6e7, "min"], [1e6, "s"], [1e3, "ms"]];
  const [size, unit] = units.find(([least]) => us >= least) ?? [1, "\u00b5s"];
  return `${Number((us / size).toFixed(us / size < 10 ? 1 : 0))} ${unit}`;
}

// The first few at once. The rest are made when they are asked for.
function folded(items, draw) {
  if (items.length <= SHOWN + 1) return items.map(draw);
  const rest = make("details", "", make("summary", "", `${number(items.length - SHOWN)} more`));
  const unfold = () => {
    rest.append(...items.slice(SHOWN, MOST_ROWS).map(draw));
    const more = `${thread.command} history --json has all`;
    if (items.length > MOST_ROWS) rest.append(make("div", "aside", more));
  };
  rest.addEventListener("toggle", unfold, { once: true });
  return [...items.slice(0, SHOWN).map(draw), rest];
}

function barRow(name, tone, left, width, label) {
  const track = make("div", "track");
  if (width !== null) {
    const bar = track.appendChild(make("div", `bar ${tone}`));
    bar.style.left = `min(${100 * left}%, 100% - 3px)`;
    bar.style.width = `${100 * Math.min(width, 1 - left)}%`;
  }
  const title = make("bdi", "", name);
  title.title = safe(name);
  return make("div", "bar-row", title, track, make("span", "took", label));
}

function line(tone, lead, ...parts) {
  const element = make("div", `line ${tone}`, make("b", "", lead), " ", ...parts);
  if (element.textContent.length > LONG_LINE && tone !== "failed") {
    element.classList.add("long");
    element.tabIndex = 0;
  }
  return element;
}

function changeLine({ path, old, new: value }) {
  const text = (part, className) => make("bdi", className, part);
  if (old === undefined) return line("added", `+ ${path}`, text(value));
  if (value === undefined) return line("removed", `- ${path}`, text(old, "old"));
  return line("replaced", `~ ${path}`, text(old, "old"), " \u2192 ", text(value));
}

const questionLine = ({ node, value, text }) =>
  line("paused", `? ${node}`, make("bdi", "", value), make("span", "aside", text));
const waitLine = ({ node, text }) => line("waiting", `\u2026 ${node}`, make("bdi", "", text));
const inboxLine = (lead) => ({ text, value }) =>
  line("queued", lead, make("bdi", "", value === undefined ? text : `${text}: ${value}`));

function endingLine({ node = "", outcome, text }) {
  const [tone, sign] = ENDINGS[outcome] ?? ["woke", "\u2713"];
  return line(tone, `${sign} ${node}`, make("bdi", "", text));
}

const answerLine = ({ node, value }) =>
  line("resumed", `\u2713 ${node}`, "answered ", make("bdi", "", value));
const errorLines = (error) =>
  error.split("\n").map((text, index) => line("failed", index ? " " : "!", make("bdi", "", text)));

// The axis is the working time of the rows in view. Waits would dwarf it, so they are left out.
function work(event, offset, span) {
  const lead = WAITS[event.kind] ?? "queued for";
  if (event.wait) return [make("span", "aside", `${lead} ${took(event.wait)}`)];
  if (!event.tasks) return event.time ? [make("span", "aside", clock(event.time))] : [];
  const began = event.time - event.duration;
  return folded(event.tasks, ([node, start, duration]) => {
    const isRetried = event.kind === "ran" && Object.hasOwn(event.retries ?? {}, node);
    const tone = isRetried ? "retried" : event.kind;
    if (duration === null) return barRow(node, tone, 0, null, "");
    const left = (offset + Math.max(start - began, 0)) / span;
    return barRow(node, tone, Math.min(left, 1), duration / span, took(duration));
  });
}

function outcome(event) {
  const retried = ([node, count]) =>
    line("retried", `\u21bb ${node}`, count === 1 ? "retried once" : `retried ${count} times`);
  return [
    ...folded(Object.entries(event.retries ?? {}), retried),
    ...folded(event.changes ?? [], changeLine),
    ...(event.omitted ? [make("div", "aside", `${thread.command} diff has ${number(event.omitted)} more`)] : []),
    ...folded(event.answers ?? [], answerLine),
    ...folded(event.endings ?? [], endingLine),
    ...folded(event.interrupts ?? [], questionLine),
    ...folded(event.waits ?? [], waitLine),
    ...(event.kind in REMARKS ? [make("div", "aside", REMARKS[event.kind])] : []),
    ...(event.error ? errorLines(event.error) : []),
  ];
}

function drawEvents(chosen) {
  const page = matches.slice(first, first + PAGE);
  const span = sum(page, (event) => event.duration);
  let offset = 0;
  const rows = page.map((event) => {
    const kind = event.kind === "ran" && event.status === "done" ? "done" : event.kind;
    const row = make(
      "tr",
      event === chosen ? `${event.kind} chosen` : event.kind,
      make("td", "step", event.step),
      make("td", "", make("span", `badge ${kind}`, kind)),
      make("td", "", ...work(event, offset, span || 1)),
      make("td", "", ...outcome(event)),
    );
    if (event.time) row.cells[0].title = clock(event.time);
    offset += event.duration || 0;
    return row;
  });
  fill(byId("events"), rows);
  fill(byId("scale"), span ? [`\u00b7 ${took(span)} across, without waits`] : []);
  const range = `${number(first + 1)}\u2013${number(first + page.length)}`;
  fill(byId("range"), [page.length ? `${range} of ${number(matches.length)}` : "Nothing matches"]);
  byId("earlier").disabled = first === 0;
  byId("later").disabled = first + PAGE >= matches.length;
  rows[page.indexOf(chosen)]?.scrollIntoView({ block: "center" });
}

function textOf(event) {
  const lists = [event.changes, event.interrupts, event.answers, event.waits, event.endings];
  const values = lists.flatMap((parts) => (parts ?? []).flatMap(Object.values));
  const nodes = (event.tasks ?? []).map(([node]) => node);
  return [event.kind, event.error ?? "", ...nodes, ...values].join("\n").toLowerCase();
}

function search() {
  const needle = byId("find").value.toLowerCase();
  const isWanted = FILTERS[byId("only").value] ?? (() => true);
  const has = (event) => !needle || (event.text ??= textOf(event)).includes(needle);
  matches = events.filter((event) => isWanted(event) && has(event));
  const step = byId("step").valueAsNumber;
  const index = Number.isNaN(step) ? -1 : matches.findLastIndex((event) => event.step <= step);
  first = Math.max(index, 0) - (Math.max(index, 0) % PAGE);
  drawEvents(matches[index]);
}

function drawNodes() {
  const nodes = new Map();
  for (const [node, , duration] of events.flatMap((event) => event.tasks ?? [])) {
    const [runs, total] = nodes.get(node) ?? [0, 0];
    nodes.set(node, [runs + 1, total + duration]);
  }
  const ranked = [...nodes].sort((a, b) => b[1][1] - a[1][1]);
  const draw = ([node, [runs, total]]) =>
    barRow(node, "ran", 0, total / (ranked[0][1][1] || 1), `${number(runs)} \u00d7, ${took(total)}`);
  fill(byId("nodes"), folded(ranked, draw));
}

function drawSummary() {
  document.title = `${safe(thread.thread_id)} \u00b7 yaab timeline`;
  fill(byId("thread"), [thread.thread_id]);
  fill(byId("status"), [thread.status]).className = `badge ${thread.status}`;
  const last = events.at(-1);
  const about = [
    thread.graph && `graph ${thread.graph}`,
    `steps ${events[0].step}\u2013${last.step}`,
    last.time && `last written ${clock(last.time)}`,
  ];
  fill(byId("about"), [about.filter(Boolean).join(" \u00b7 ")]);
  const count = (...kinds) => number(sum(events, (event) => kinds.includes(event.kind)));
  const time = (field) => {
    const total = sum(events, (event) => event[field]);
    return total ? took(total) : "\u2013";
  };
  const totals = {
    Supersteps: count("ran"),
    Working: time("duration"),
    Waiting: time("wait"),
    Retries: number(sum(events, (event) => sum(Object.values(event.retries ?? {}), Number))),
    Pauses: count("paused", "waiting"),
    Failures: count("failed"),
  };
  const total = ([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value));
  fill(byId("totals"), Object.entries(totals).map(total));
  const open = [
    ...folded(thread.interrupts, questionLine),
    ...folded(thread.waits ?? [], waitLine),
    ...folded(thread.requests ?? [], inboxLine("request")),
    ...folded(thread.messages ?? [], inboxLine("message")),
    ...(thread.error ? errorLines(thread.error) : []),
  ];
  if (open.length) fill(byId("waiting"), [make("div", "", ...open)]);
  byId("state").textContent = thread.state.map(safe).join("\n");
}

// A link such as page.html#step=900 or #find=timeout opens the page there.
function followLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  for (const id of ["find", "only", "step"]) byId(id).value = link.get(id) ?? "";
  search();
}

// An edit or a request in the middle of a wait does not end it.
let since = {};
for (const event of events) {
  const endsAWait = event.kind in WAITS || (event.kind === "started" && since.status === "queued");
  if (endsAWait && since.time) event.wait = Math.max(event.time - since.time, 1);
  const isAside = ["edited", "queued", "dropped"].includes(event.kind);
  if (!isAside || event.status !== since.status) since = event;
}
for (const id of ["find", "only"]) byId(id).addEventListener("input", search);
byId("step").addEventListener("change", search);
for (const [id, move] of [["earlier", -PAGE], ["later", PAGE]]) {
  byId(id).addEventListener("click", () => {
    first += move;
    drawEvents();
  });
}
addEventListener("hashchange", followLink);
drawSummary();
drawNodes();
followLink();

// The review page. It shows only what the server has saved, but for a point that is being dragged.

import * as edits from "./edits.js";
import { draw, unitOf } from "./overlay.js";

const CARDS = 12;
const $ = id => document.getElementById(id);
const editor = $("editor");

let problems = []; // the index, id and verdict of each, with the least sure first
let position = 0; // in `problems`
let entry = null; // all that is known of the problem there
let selected = null; // a point's name, or a shape's place in the list
let adding = null; // {type, first}, while the points of a new shape or the place of a new point are chosen
let cross = null; // where the keyboard adds a point
let drag = null;
let firstCard = null;
const changed = []; // the position of each change that can be undone

const pointIsSelected = () => typeof selected === "string";

// Commands run one after another, so that each one meets the figure that the last one saved.
let queue = Promise.resolve();
let waiting = 0;

function enqueue(command) {
  waiting++;
  document.body.setAttribute("aria-busy", true);
  queue = queue
    .then(command)
    .catch(error => say(`Not done: ${error.message}`, true))
    .then(() => {
      if (entry) show();
      document.body.setAttribute("aria-busy", --waiting > 0);
    });
}

function say(text, failed = false) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", failed);
}

async function ask(path, body) {
  const options = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("the server does not answer; start `metareason data review` again, and reload this page");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

async function save(action, figure) {
  say("Saving…");
  try {
    entry = await ask(`problems/${entry.index}`, { action, figure, version: entry.version });
  } catch (error) {
    const saved = await ask(`problems/${entry.index}`);
    if (saved.version !== entry.version) selected = adding = null;
    entry = saved;
    throw error;
  } finally {
    problems[position].verdict = entry.verdict;
    showCard(position, entry);
  }
  if (action !== "undo") changed.push(position);
  say("Saved");
}

async function go(to) {
  to = Math.min(Math.max(to, 0), problems.length - 1);
  entry = await ask(`problems/${problems[to].index}`);
  position = to;
  selected = adding = cross = drag = null;
  if (firstCard !== position - (position % CARDS)) listCards();
}

function listCards() {
  firstCard = position - (position % CARDS);
  $("cards").replaceChildren();
  problems.slice(firstCard, firstCard + CARDS).forEach((problem, offset) => {
    const at = firstCard + offset, card = $("cards").appendChild(document.createElement("button"));
    card.className = "card";
    card.append(document.createElementNS(editor.namespaceURI, "svg"), document.createElement("span"));
    card.onclick = () => enqueue(() => go(at));
    ask(`problems/${problem.index}`).then(
      loaded => card.isConnected && !card.lastChild.textContent && showCard(at, loaded),
      error => say(error.message, true),
    );
  });
}

function showCard(at, shown) {
  const card = $("cards").children[at - firstCard];
  card.className = `card ${shown.verdict ?? ""}`;
  card.lastChild.textContent = `${at + 1}. ${stateOf(shown)}`;
  card.title = shown.id;
  draw(card.firstChild, shown, shown.figure);
}

function stateOf(shown) {
  if (shown.verdict) return shown.verdict;
  if (typeof shown.confidence === "number") return `confidence ${shown.confidence.toFixed(2)}`;
  return Object.keys(shown.figure.points).length ? "not reviewed" : "no figure";
}

function show() {
  const decided = problems.filter(problem => problem.verdict).length;
  $("progress").textContent = `${decided} of ${problems.length} reviewed`;
  $("id").textContent = entry.id;
  $("state").textContent = `Number ${position + 1}: ${stateOf(entry)}`;
  $("note").textContent = entry.note ?? "";
  $("question").textContent = entry.question;
  $("warnings").replaceChildren(
    ...entry.warnings.map(text => Object.assign(document.createElement("li"), { textContent: text })),
  );
  $("selection").textContent = describeSelection();
  $("hint").textContent = hint();
  $("name").disabled = $("written").disabled = !pointIsSelected();
  if (document.activeElement !== $("name")) $("name").value = pointIsSelected() ? selected : "";
  $("written").checked = Boolean(entry.figure.written?.includes(selected));
  [...$("cards").children].forEach((card, offset) => card.setAttribute("aria-current", firstCard + offset === position));
  draw(editor, entry, drag?.figure ?? entry.figure, selected, selected === null ? cross : null);
}

function describeSelection() {
  if (selected === null) return "Nothing is selected";
  if (pointIsSelected()) return `Point ${selected}`;
  const shape = entry.figure.shapes[selected];
  return shape.type === "circle" ? `Circle around ${shape.center}` : `Segment ${shape.points.join("")}`;
}

function hint() {
  if (!adding) return "";
  if (adding.type === "point") return "Click where the point goes, or move the cross and press Enter.";
  const [first, second] = adding.type === "circle" ? ["its centre", "a point on it"] : ["one end", "the other end"];
  return `Click ${adding.first === null ? first : second}, or select it and press Enter.`;
}

// Commands

async function decide(action) {
  await save(action);
  await go(position + 1);
}

async function undo() {
  if (!changed.length) throw new Error("there is nothing to undo");
  await go(changed.at(-1));
  await save("undo");
  changed.pop();
}

function step(by) {
  const all = [...Object.keys(entry.figure.points), ...(entry.figure.shapes ?? []).keys()];
  const next = selected === null ? Math.min(by, 0) : all.indexOf(selected) + by;
  selected = all.at(next % all.length) ?? null;
}

function crossOrMiddle() {
  return cross ?? entry.figure.picture.map(side => side / 2);
}

async function nudge(right, up, far) {
  const length = unitOf(entry.figure) * (far ? 2 : 0.2);
  const [x, y] = pointIsSelected() ? entry.figure.points[selected] : crossOrMiddle();
  const place = [x + right * length, y + up * length];
  if (pointIsSelected()) return save("correct", edits.moved(entry.figure, selected, place));
  selected = null;
  cross = place;
}

async function addPoint(place) {
  const { figure } = entry, name = edits.freeName(figure, entry.question);
  const placed = edits.moved(figure, name, edits.snapped(figure, place, unitOf(figure)));
  await save("correct", edits.withWritten(placed, name, true));
  selected = name;
  adding = null;
}

function startPoint() {
  selected = null;
  cross = crossOrMiddle();
  adding = { type: "point" };
}

function startShape(type) {
  adding = { type, first: pointIsSelected() ? selected : null };
}

// Takes the cross, or the selected point, for what is being added.
async function confirm() {
  if (adding?.type === "point") return addPoint(cross);
  if (!adding || !pointIsSelected()) return;
  if (adding.first === null) {
    adding.first = selected;
  } else {
    await save("correct", edits.withShape(entry.figure, adding.type, adding.first, selected));
    adding = null;
  }
}

async function remove() {
  const { figure } = entry;
  if (selected === null) return;
  const rest = pointIsSelected() ? edits.withoutPoint(figure, selected, unitOf(figure)) : edits.withoutShape(figure, selected);
  await save("correct", rest);
  selected = adding = null;
}

async function rename(name) {
  if (!pointIsSelected() || name === selected) return;
  await save("correct", edits.renamed(entry.figure, selected, name));
  selected = name;
  adding = null;
}

async function toggleWritten() {
  if (!pointIsSelected()) return;
  await save("correct", edits.withWritten(entry.figure, selected, !entry.figure.written?.includes(selected)));
}

function goTo(text) {
  const byId = problems.findIndex(problem => problem.id === text);
  if (byId >= 0) return go(byId);
  if (/^\d+$/.test(text)) return go(Number(text) - 1);
  throw new Error(`there is no problem ${text}`);
}

// The keyboard and the buttons

const COMMANDS = {
  a: () => decide("accept"),
  r: () => decide("reject"),
  u: undo,
  j: () => go(position + 1),
  k: () => go(position - 1),
  PageDown: () => go(firstCard + CARDS),
  PageUp: () => go(firstCard - CARDS),
  ".": () => step(1),
  ",": () => step(-1),
  ArrowLeft: far => nudge(-1, 0, far),
  ArrowRight: far => nudge(1, 0, far),
  ArrowUp: far => nudge(0, 1, far),
  ArrowDown: far => nudge(0, -1, far),
  p: startPoint,
  s: () => startShape("segment"),
  c: () => startShape("circle"),
  w: toggleWritten,
  Enter: confirm,
  Delete: remove,
  Backspace: remove,
  Escape: () => (selected = adding = null),
};

document.addEventListener("keydown", event => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === $("name") || event.target === $("where")) {
    if (event.key !== "Escape") return;
    $("name").value = pointIsSelected() ? selected : "";
    return event.target.blur();
  }
  if (event.key === "Enter" && event.target.matches("button")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (key === "n" || key === "g") {
    event.preventDefault();
    const input = $(key === "n" ? "name" : "where");
    // At once, or the letters of the name would be taken for commands while a change is being saved.
    input.disabled = false;
    input.focus();
    input.select();
  } else if (key in COMMANDS) {
    event.preventDefault();
    // A key that is held down must not decide on figures that nobody has seen, or run on after it is let go.
    if (event.repeat && (waiting || key === "a" || key === "r")) return;
    enqueue(() => COMMANDS[key](event.shiftKey));
  }
});

document.addEventListener("click", event => {
  const button = event.target.closest("button");
  if (button?.dataset.key) enqueue(COMMANDS[button.dataset.key]);
  if (event.detail) button?.blur(); // After the mouse, Enter is ours again.
});

$("written").onchange = () => enqueue(toggleWritten);
$("name").onblur = () => {
  const name = $("name").value.trim();
  enqueue(() => rename(name));
};
$("rename").onsubmit = event => {
  event.preventDefault();
  $("name").blur();
};
$("go").onsubmit = event => {
  event.preventDefault();
  const text = $("where").value.trim();
  $("where").value = "";
  $("where").blur();
  enqueue(() => goTo(text));
};
window.onbeforeunload = event => {
  if (waiting) event.preventDefault();
};

// The mouse

function placeOf(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(editor.getScreenCTM().inverse());
  return [x, entry.figure.picture[1] - y];
}

function draggedTo(figure, name, place) {
  return edits.moved(figure, name, edits.snapped(figure, place, unitOf(figure), name));
}

// A press draws the figure anew, and a browser may send no `dblclick` once the element under the mouse is gone.
let lastPress = null;

function isSecondPress(event) {
  const earlier = lastPress;
  lastPress = event;
  if (!earlier || event.timeStamp - earlier.timeStamp > 500) return false;
  return Math.hypot(event.clientX - earlier.clientX, event.clientY - earlier.clientY) < 4;
}

editor.onpointerdown = event => {
  if (!entry || event.button) return;
  document.activeElement.blur(); // so that a name which was typed goes to the point that it was typed for
  const { point, shape } = event.target.dataset, place = placeOf(event), { index } = entry;
  editor.setPointerCapture(event.pointerId);
  if (point !== undefined && !adding) drag = { name: point, x: event.clientX, y: event.clientY };
  enqueue(() => {
    if (entry.index !== index) return;
    cross = place;
    if (adding?.type === "point") return confirm();
    selected = null;
    if (point !== undefined && Object.hasOwn(entry.figure.points, point)) selected = point;
    if (shape !== undefined && entry.figure.shapes[shape]) selected = Number(shape);
    return confirm();
  });
  if (isSecondPress(event)) enqueue(() => pointIsSelected() || addPoint(place));
};

editor.onpointermove = event => {
  if (!drag || (!drag.figure && Math.hypot(event.clientX - drag.x, event.clientY - drag.y) < 3)) return;
  drag.figure = draggedTo(entry.figure, drag.name, placeOf(event));
  draw(editor, entry, drag.figure, drag.name);
};

editor.onpointerup = event => {
  const ended = drag;
  drag = null;
  if (!ended?.figure) return;
  const place = placeOf(event);
  enqueue(() => selected === ended.name && save("correct", draggedTo(entry.figure, ended.name, place)));
};

editor.onpointercancel = () => enqueue(() => (drag = null));

enqueue(async () => {
  const listing = await ask("problems");
  $("file").textContent = listing.file;
  problems = listing.problems;
  await go(0);
});

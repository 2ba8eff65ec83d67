// The edits of a figure. Each returns a new one, or throws an error that says why it cannot be made.

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const between = (a, b, share) => [a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1])];
const rounded = value => Math.round(value * 100) / 100;
const namesOf = shape => shape.points ?? [shape.center];
// A policy reads A_1, A1 and A₁ as one name.
const look = name => name.normalize("NFKC").replace(/[_{}]/g, "").replace(/[′’]/g, "'");

function copy(figure) {
  return structuredClone({ shapes: [], labels: [], marks: [], written: [], ...figure });
}

export function freeName(figure, question) {
  const taken = new Set([...Object.keys(figure.points).map(look), ...(question.match(/[A-Z](?![a-z])/g) ?? [])]);
  for (let number = 0; ; number++) {
    for (const letter of "ABCDEFGHJKLMNPQRSTUVWXYZ") {
      const name = number ? `${letter}_${number}` : letter;
      if (!taken.has(look(name))) return name;
    }
  }
}

export function moved(figure, name, place) {
  const next = copy(figure);
  next.points[name] = place.map((value, axis) => rounded(Math.min(Math.max(value, 0), figure.picture[axis])));
  return next;
}

export function withWritten(figure, name, written) {
  const next = copy(figure);
  next.written = next.written.filter(other => other !== name);
  if (written) next.written.push(name);
  return next;
}

export function renamed(figure, old, name) {
  if (Object.keys(figure.points).some(other => other !== old && look(other) === look(name))) {
    throw new Error(`there is already a point ${name}`);
  }
  const next = copy(figure), swap = one => (one === old ? name : one);
  next.points = Object.fromEntries(Object.entries(next.points).map(([one, place]) => [swap(one), place]));
  next.written = next.written.map(swap);
  for (const shape of next.shapes) {
    if (shape.type === "circle") shape.center = swap(shape.center);
    else shape.points = shape.points.map(swap);
  }
  for (const label of next.labels) label.at = label.at.map(swap);
  for (const mark of next.marks) mark.at = mark.at.map(names => names.map(swap));
  return next;
}

// A segment that ended at the point now ends at the last other point on it, or goes if there is none.
export function withoutPoint(figure, name, reach) {
  if (Object.keys(figure.points).length === 1) throw new Error("a figure needs a point; reject it instead");
  const next = withWritten(figure, name, false);
  delete next.points[name];
  for (const shape of next.shapes.filter(shape => shape.points?.includes(name))) {
    const kept = shape.points.find(other => other !== name);
    const start = figure.points[kept], end = figure.points[name];
    const on = Object.keys(next.points).filter(
      other => other !== kept && distance(next.points[other], nearestOnSegment(start, end, next.points[other])) < reach,
    );
    on.sort((a, b) => distance(next.points[a], end) - distance(next.points[b], end));
    if (on.length) shape.points = [kept, on[0]];
  }
  next.shapes = next.shapes.filter(shape => !namesOf(shape).includes(name));
  next.labels = next.labels.filter(label => !label.at.includes(name));
  next.marks = next.marks.filter(mark => !mark.at.flat().includes(name));
  return next;
}

export function withoutShape(figure, place) {
  const next = copy(figure);
  next.shapes.splice(place, 1);
  return next;
}

// A circle has its centre at `first`, and passes through `second`.
export function withShape(figure, type, first, second) {
  if (first === second) throw new Error("choose two different points");
  const next = copy(figure);
  if (type === "circle") {
    next.shapes.push({ type, center: first, radius: rounded(distance(figure.points[first], figure.points[second])) });
  } else if (next.shapes.some(shape => shape.points?.includes(first) && shape.points.includes(second))) {
    throw new Error(`${first} and ${second} are already joined`);
  } else {
    next.shapes.push({ type, points: [first, second] });
  }
  return next;
}

// Returns the place, or the nearest one within reach that is exactly on a crossing or a stroke, as the tools need.
// The strokes that hang on the point `name` move with it, and so are left out.
export function snapped(figure, place, reach, name = null) {
  const shapes = (figure.shapes ?? []).filter(shape => !namesOf(shape).includes(name));
  const near = shapes.filter(shape => distance(nearestOn(figure, shape, place), place) < reach);
  near.sort((a, b) => distance(nearestOn(figure, a, place), place) - distance(nearestOn(figure, b, place), place));
  if (!near.length) return place;
  const onOne = nearestOn(figure, near[0], place);
  if (near.length === 1) return onOne;
  let onBoth = onOne; // Stepping from one stroke to the other closes in on their crossing.
  for (let step = 0; step < 500; step++) onBoth = nearestOn(figure, near[0], nearestOn(figure, near[1], onBoth));
  return distance(onBoth, place) < 2 * reach ? onBoth : onOne;
}

function nearestOn(figure, shape, place) {
  const [first, second] = namesOf(shape).map(name => figure.points[name]);
  if (shape.type === "circle") return between(first, place, shape.radius / distance(first, place));
  return nearestOnSegment(first, second, place);
}

function nearestOnSegment(start, end, place) {
  const along = (place[0] - start[0]) * (end[0] - start[0]) + (place[1] - start[1]) * (end[1] - start[1]);
  return between(start, end, Math.min(Math.max(along / distance(start, end) ** 2, 0), 1));
}

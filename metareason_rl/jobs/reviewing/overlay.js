// Draws a figure over its picture. A figure's y points up, and an SVG's points down.

function element(parent, tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return parent.appendChild(made);
}

// Returns the length that sizes, steps and reaches on the page are measured in.
export function unitOf(figure) {
  return Math.max(...figure.picture) / 100;
}

// `selected` is a point's name or a shape's place in the list. `cross` is a place in the figure.
export function draw(svg, entry, figure, selected = null, cross = null) {
  const [width, height] = figure.picture, unit = unitOf(figure);
  const at = name => [figure.points[name][0], height - figure.points[name][1]];
  svg.setAttribute("viewBox", [-4 * unit, -4 * unit, width + 8 * unit, height + 8 * unit].join(" "));
  svg.classList.toggle("rejected", entry.verdict === "rejected");
  if (svg.dataset.index !== String(entry.index)) { // The picture is loaded once, and not at every step of a drag.
    svg.dataset.index = entry.index;
    svg.replaceChildren();
    element(svg, "rect", { class: "paper", width, height });
    element(svg, "image", { href: `problems/${entry.index}/picture`, width, height, preserveAspectRatio: "none" });
    element(svg, "g", {});
  }
  const layer = svg.lastChild;
  layer.replaceChildren();

  (figure.shapes ?? []).forEach((shape, place) => {
    const common = { class: "stroke", "stroke-width": 1.1 * unit, "data-shape": place };
    let stroke;
    if (shape.type === "circle") {
      const [cx, cy] = at(shape.center);
      stroke = element(layer, "circle", { ...common, cx, cy, r: shape.radius });
    } else {
      const [[x1, y1], [x2, y2]] = shape.points.map(at);
      stroke = element(layer, "line", { ...common, x1, y1, x2, y2 });
    }
    if (shape.style === "dashed") stroke.setAttribute("stroke-dasharray", 2 * unit);
    stroke.classList.toggle("selected", place === selected);
  });

  for (const name of Object.keys(figure.points)) {
    const [x, y] = at(name);
    const point = element(layer, "g", { class: figure.written?.includes(name) ? "point written" : "point printed" });
    point.classList.toggle("selected", name === selected);
    element(point, "circle", { cx: x, cy: y, r: 0.8 * unit, "stroke-width": 1.4 * unit, "data-point": name });
    // A printed letter is mostly outside the figure, so ours goes inside.
    const inwards = Math.atan2(height / 2 - y, width / 2 - x);
    const place = { x: x + 3.6 * unit * Math.cos(inwards), y: y + 3.6 * unit * Math.sin(inwards) };
    element(point, "text", { ...place, "font-size": 3.4 * unit, "stroke-width": 0.6 * unit }).textContent = name;
  }

  if (cross) {
    const d = `M ${cross[0] - 2 * unit} ${height - cross[1]} h ${4 * unit} m ${-2 * unit} ${-2 * unit} v ${4 * unit}`;
    element(layer, "path", { class: "cross", d, "stroke-width": 0.25 * unit });
  }
}

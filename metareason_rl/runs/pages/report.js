
// The address holds the filters and the open episode, so every view can be linked to, and Back works.
const {episodes, pictures} = JSON.parse(document.getElementById("data").textContent);
const [form, list, count, more] = ["filters", "list", "count", "more"].map(id => document.getElementById(id));
const AT_ONCE = 50;
let chosen = [];

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const view = () => new URLSearchParams(location.hash.slice(1));

async function unpacked(episode) {
  const bytes = Uint8Array.from(atob(episode.html), character => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  // This HTML is our own, in which all text from a user or a model has been escaped.
  const {content} = element("template", {innerHTML: await new Response(stream).text()});
  for (const image of content.querySelectorAll("img")) {
    const file = image.getAttribute("src");
    image.src = pictures[file] ?? file;
    image.onerror = () => image.replaceWith(element("p", {
      className: "note", textContent: `This picture is ${file} in the evaluation's folder. Open the report there.`,
    }));
  }
  return content;
}

function row(episode) {
  const {verdict, cause, category, level} = episode.facets;
  const summary = element("summary");
  summary.append(
    element("span", {className: `verdict ${verdict}`, textContent: verdict}),
    element("strong", {textContent: episode.name}),
    element("span", {className: "note", textContent: [category, level, cause].filter(Boolean).join(" · ")}),
  );
  const details = element("details", {className: "episode"});
  details.append(summary);
  details.addEventListener("toggle", async () => {
    const link = element("a", {href: `#${new URLSearchParams({episode: episode.name})}`, textContent: "Link to this episode"});
    details.append(await unpacked(episode), link);
  }, {once: true});
  return details;
}

function showMore() {
  const shown = list.children.length;
  list.append(...chosen.slice(shown, shown + AT_ONCE).map(row));
  more.hidden = list.children.length === chosen.length;
  count.textContent = `${chosen.length} of ${episodes.length} episodes match.`;
}

function show() {
  const wanted = view();
  const menus = [...form.querySelectorAll("select")].map(menu => menu.name).filter(name => wanted.get(name));
  for (const field of form.elements) field.value = wanted.get(field.name) ?? "";
  const words = (wanted.get("search") ?? "").toLowerCase();
  chosen = episodes.filter(episode => wanted.has("episode")
    ? episode.name === wanted.get("episode")
    : menus.every(name => episode.facets[name] === wanted.get(name))
      && `${episode.name} ${episode.question}`.toLowerCase().includes(words));
  list.replaceChildren();
  showMore();
  if (chosen.length === 1) list.firstChild.open = true;
  if (wanted.has("view") || wanted.has("episode")) document.getElementById("episodes").scrollIntoView();
}

form.onsubmit = event => event.preventDefault();
form.oninput = () => {
  location.hash = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
};
more.onclick = showMore;
addEventListener("hashchange", show);
show();


const $ = id => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const LONGEST_SIDE = 2048, MOST_BYTES = 4 << 20;
let picture = null, running = null;

function say(className, textContent) {
  $("work").appendChild(element("p", {className, textContent})).scrollIntoView({block: "nearest"});
}

function clearSolution() {
  running?.abort();
  $("work").replaceChildren();
}

// The preview is the only record of what will be sent.
function setPicture(url) {
  clearSolution();
  picture = url;
  if (url) $("preview").src = url;
  $("chosen").hidden = !url;
  $("empty").hidden = !!url;
}

async function asDataUrl(file) {
  const image = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(image.width, image.height));
  if (scale === 1 && file.size < MOST_BYTES && /^image\/(png|jpeg|webp|gif|bmp)$/.test(file.type)) {
    const reader = new FileReader();
    reader.readAsDataURL(file);
    return new Promise(resolve => reader.onload = () => resolve(reader.result));
  }
  const canvas = element("canvas", {width: Math.ceil(image.width * scale), height: Math.ceil(image.height * scale)});
  const pen = Object.assign(canvas.getContext("2d"), {fillStyle: "#fff", imageSmoothingQuality: "high"});
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.92);
}

async function choose(file) {
  if (!file) return;
  try {
    setPicture(await asDataUrl(file));
  } catch {
    setPicture(null);
    say("error", `${file.name} is not a picture that this browser can read. Save it as PNG or JPEG.`);
  }
  $("file").value = "";
}

async function request(path, options = {}) {
  const key = $("key").value.trim();
  if (/[^!-~]/.test(key)) {
    throw new Error("The key holds a space, a curly quote or another character that no key has. Paste the key alone.");
  }
  const headers = {"content-type": "application/json", authorization: `Bearer ${key}`};
  const response = await fetch(path, {...options, headers}).catch(error => {
    throw new Error(`The server could not be reached: ${error.message}`);
  });
  if (response.status === 401) $("keyed").hidden = false;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

// The server sends the blocks of an episode as HTML, in which it has escaped all text from a user or a model.
function show({error, block, writing}) {
  if (error) throw new Error(error.message);
  const following = innerHeight + scrollY > document.body.offsetHeight - 150;
  const opened = [...document.querySelectorAll("#writing details")].map(one => one.open);
  $("writing")?.remove();
  const shown = $("work").appendChild(element("div", {innerHTML: block ?? writing}));
  if (block === undefined) shown.id = "writing";
  shown.querySelectorAll("details").forEach((one, place) => one.open = !!opened[place]);
  if (!following) return;
  for (const image of shown.querySelectorAll("img")) image.onload = toTheEnd;
  toTheEnd();
}

const toTheEnd = () => scrollTo(0, document.body.scrollHeight);

async function solve() {
  clearSolution();
  const own = running = new AbortController(), began = Date.now();
  const tick = () => $("status").textContent = `Working, for ${Math.round((Date.now() - began) / 1000)} s…`;
  const timer = setInterval(tick, 500);
  tick();
  $("progress").hidden = false;
  toTheEnd();
  const content = [{type: "text", text: $("question").value}];
  if (picture) content.push({type: "image_url", image_url: {url: picture}});
  try {
    const body = JSON.stringify({messages: [{role: "user", content}]});
    const response = await request("page/solution", {method: "POST", body, signal: own.signal});
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", piece; !(piece = await reader.read()).done;) {
      const events = (rest + piece.value).split("\n\n");
      rest = events.pop();
      for (const line of events) if (line !== "data: [DONE]") show(JSON.parse(line.slice("data: ".length)));
    }
  } catch (error) {
    if (!own.signal.aborted) say("error", error.message);
  } finally {
    clearInterval(timer);
    if (running === own) $("progress").hidden = true;
  }
}

async function introduce() {
  $("model").textContent = (await (await request("v1/models")).json()).data[0].id;
  const examples = await (await request("page/examples")).json();
  $("examples").querySelectorAll("button").forEach(button => button.remove());
  for (const example of examples) {
    const button = $("examples").appendChild(element("button", {type: "button", innerHTML: example.html}));
    button.prepend(element("img", {src: example.picture, alt: ""}));
    button.onclick = () => {
      setPicture(example.picture);
      $("question").value = example.question;
      solve();
    };
  }
  $("examples").hidden = !examples.length;
}

function tryToIntroduce() {
  clearSolution();
  introduce().catch(error => $("keyed").hidden || $("key").value ? say("error", error.message) : null);
}

$("choose").onclick = () => $("file").click();
$("file").onchange = event => choose(event.target.files[0]);
$("remove").onclick = () => setPicture(null);
$("key").onchange = tryToIntroduce;
$("stop").onclick = () => {
  running.abort();
  say("ending", "Stopped before the model had finished.");
};
document.onpaste = event => choose(event.clipboardData.files[0]);
document.ondragover = event => event.preventDefault();
document.ondrop = event => {
  event.preventDefault();
  choose(event.dataTransfer.files[0]);
};
document.forms[0].onsubmit = event => {
  event.preventDefault();
  solve();
};
tryToIntroduce();

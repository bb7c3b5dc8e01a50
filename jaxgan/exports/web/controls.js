// Keeps the picture and the gallery in step with the form.

const GALLERY_SIZE = 8;
const GALLERY_LIMIT_MS = 500; // A slower model has no gallery, which would hold up the controls.
const MORPH_MS = 2500;
const SAVED_SIDES = [256, 512, 1024];

const byId = (id) => document.getElementById(id);
const facts = JSON.parse(byId("facts").textContent);
const form = byId("controls");
const fields = form.elements;
const main = document.querySelector("main");
let generator;
let fastestMs = Infinity;
let playing = null;
let stale = false;
let drawing = false;
let shown; // What Save writes: an image, a name and the PNG's notes.
let addressNote = "";

async function generate(z, label) {
  const started = performance.now();
  const image = await generator(z, label);
  fastestMs = Math.min(fastestMs, performance.now() - started);
  return image;
}

/** A seed and its label. With no class chosen, that is the seed's remainder by their count. */
function withClass(seed, chosen) {
  return { seed, label: chosen ? Number(chosen) : seed % Math.max(facts.classNames.length, 1) };
}

/** The picture at `t` of the way between two ends, each a seed and a label. */
async function morph(from, to, t) {
  const z = between(seedToZ(from.seed, facts.zDim), seedToZ(to.seed, facts.zDim), t);
  const image = await generate(z, from.label);
  // The model takes one whole class, so two classes are cross-faded.
  return from.label === to.label ? image : lerp(image, await generate(z, to.label), t);
}

function describe({ seed, label }) {
  return facts.classNames.length ? `${seed} (${facts.classNames[label]})` : `${seed}`;
}

/** Replaces a frame's picture once the next is decoded. */
async function show(frame, image, alt) {
  const picture = new Image();
  picture.src = URL.createObjectURL(await encodePng(image, facts, {}));
  picture.alt = alt;
  if (!facts.smooth) picture.style.imageRendering = "pixelated";
  await picture.decode();
  URL.revokeObjectURL(frame.firstChild?.src);
  frame.replaceChildren(picture);
}

/** Such as seed0007-2-dress. The class's number is there since two names may look alike. */
function fileName({ seed, label }) {
  const name = facts.classNames[label]?.replace(/[^\p{L}\p{N}]+/gu, "_").slice(0, 30);
  return `seed${String(seed).padStart(4, "0")}${name === undefined ? "" : `-${label}-${name}`}`;
}

async function save() {
  const { image, name, notes } = shown;
  const link = document.createElement("a");
  const large = enlarge(image, facts, Number(byId("size").value));
  link.href = URL.createObjectURL(await encodePng(...large, notes));
  link.download = `${name}.png`;
  link.click();
  setTimeout(URL.revokeObjectURL, 60_000, link.href);
}

async function drawPicture(from, to, t) {
  let image, caption, name, notes;
  if (t === 0 || t === 1) {
    const end = t ? to : from;
    image = await generate(seedToZ(end.seed, facts.zDim), end.label);
    caption = `Seed ${describe(end)}`;
    name = fileName(end);
    notes = { seed: end.seed };
    if (facts.classNames.length) notes.class = facts.classNames[end.label];
  } else {
    const percent = Math.round(100 * t);
    image = await morph(from, to, t);
    caption = `${percent}% of the way from seed ${describe(from)} to seed ${describe(to)}`;
    name = `${fileName(from)}-${fileName(to)}-${percent}`;
    notes = { morph: caption };
  }
  await show(byId("picture"), image, caption);
  shown = { image, name, notes };
  byId("caption").textContent = caption;
}

/** The seeds around the chosen one. It stops as soon as a control moves. */
async function drawGallery(seed, chosenClass) {
  byId("neighbours").hidden = fastestMs > GALLERY_LIMIT_MS;
  if (byId("neighbours").hidden) return;
  byId("previous").disabled = seed < GALLERY_SIZE;
  byId("next").disabled = seed + GALLERY_SIZE > fields.seed.max;
  for (const [i, button] of [...byId("gallery").children].entries()) {
    const own = seed - (seed % GALLERY_SIZE) + i;
    const { label } = withClass(own, chosenClass);
    button.setAttribute("aria-current", own === seed);
    // A playing morph is always stale, but must not leave the gallery out of date.
    if ((stale && playing === null) || button.dataset.shows === `${own} ${label}`) continue;
    await show(button.firstChild, await generate(seedToZ(own, facts.zDim), label), "Seed");
    button.value = button.lastChild.textContent = own;
    button.dataset.shows = `${own} ${label}`;
  }
}

/** Changes that come during a drawing are joined into one more. */
async function redraw() {
  stale = true;
  if (drawing) return;
  main.setAttribute("aria-busy", (drawing = true));
  while (stale) {
    stale = false;
    await draw().catch((error) => note(error.message));
  }
  main.setAttribute("aria-busy", (drawing = false));
}

/** A wrong seed stops only a picture that needs it. */
async function draw() {
  const t = fields.morph.valueAsNumber;
  const canDraw = fields.seed.validity.valid && (t === 0 || fields.to_seed.validity.valid);
  const wrong = `A seed is a whole number from 0 to ${fields.seed.max}.`;
  note(form.checkValidity() ? addressNote : wrong);
  main.classList.toggle("stale", !canDraw);
  byId("save").disabled = !canDraw;
  if (!canDraw) return;
  const from = withClass(fields.seed.valueAsNumber, fields.class.value);
  const to = withClass(fields.to_seed.valueAsNumber, fields.to_class.value || `${from.label}`);
  await drawPicture(from, to, t);
  await drawGallery(from.seed, fields.class.value);
}

function note(words) {
  byId("note").textContent = words;
  byId("note").hidden = !words;
}

function reportFailedStart(error) {
  const [message, advice] = byId("problem").querySelectorAll("p");
  message.textContent = error.message;
  advice.textContent = error.advice;
  advice.parentElement.hidden = !error.advice;
  byId("problem").hidden = false;
}

/** Moves the slider to and fro, from where it is or, if that is its end, from its start. */
function play() {
  const started = performance.now() - (fields.morph.valueAsNumber % 1) * MORPH_MS;
  const step = () => {
    fields.morph.value = 1 - Math.abs((((performance.now() - started) / MORPH_MS) % 2) - 1);
    redraw();
    playing = requestAnimationFrame(step);
  };
  byId("play").textContent = "Pause";
  step();
}

function pause() {
  cancelAnimationFrame(playing);
  playing = null;
  byId("play").textContent = "Play";
}

/** A new seed or class is shown by itself, at its end of the slider. */
function changed(field) {
  pause();
  addressNote = "";
  if (field !== fields.morph) fields.morph.value = field.name.startsWith("to_") ? 1 : 0;
  redraw();
}

function choose(field, value) {
  field.value = value;
  changed(field);
  writeAddress(form);
}

function followAddress() {
  pause();
  const size = byId("size").value; // Reading the address resets the form.
  addressNote = readAddress(form);
  byId("size").value = size;
  redraw();
}

function layOut() {
  const { title, width, height, classNames } = facts;
  const classes = classNames.length ? `, of ${classNames.length.toLocaleString("en")} classes` : "";
  document.title = byId("title").textContent = title;
  byId("summary").textContent =
    `Pictures ${width} wide and ${height} high${classes}, drawn on your device by a jaxgan model.`;
  main.style.setProperty("--aspect", width / height);
  for (const select of [fields.class, fields.to_class]) {
    classNames.forEach((name, number) => select.add(new Option(name, number)));
    select.disabled = select.parentElement.hidden = !classNames.length;
  }
  const own = Math.max(width, height);
  for (const side of [own, ...SAVED_SIDES.filter((side) => side > own)]) {
    const words = side === own ? `${side} px (own)` : `${side} px`;
    byId("size").add(new Option(words, side, side === 512, side === 512));
  }
  byId("gallery").innerHTML = '<button><span class="frame"></span><span></span></button>'.repeat(
    GALLERY_SIZE,
  );
}

function listen() {
  form.oninput = ({ target }) => {
    if (!target.name) return;
    changed(target);
    if (target.type === "number") writeAddressSoon(form);
  };
  form.onchange = () => writeAddress(form);
  form.onsubmit = (event) => event.preventDefault();
  window.onhashchange = followAddress;
  byId("save").onclick = save;
  for (const [id, step] of Object.entries({ previous: -GALLERY_SIZE, next: GALLERY_SIZE })) {
    byId(id).onclick = () => choose(fields.seed, Math.max((fields.seed.valueAsNumber || 0) + step, 0));
  }
  byId("play").onclick = () =>
    playing === null ? play() : choose(fields.morph, fields.morph.value);
  for (const button of form.querySelectorAll("[data-randomizes]")) {
    button.onclick = () =>
      choose(fields[button.dataset.randomizes], Math.floor(Math.random() * 1e5));
  }
  for (const button of byId("gallery").children) {
    button.onclick = () => button.value && choose(fields.seed, button.value);
  }
}

async function start() {
  layOut();
  byId("loading").hidden = false;
  try {
    generator = await loadGenerator(facts.runtimeVersion);
  } finally {
    byId("loading").hidden = true;
  }
  main.hidden = false;
  listen();
  followAddress();
}

start().catch(reportFailedStart);

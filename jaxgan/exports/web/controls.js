// Keeps the picture, the gallery and the address in step with the form.

const GALLERY_SIZE = 8;
const GALLERY_LIMIT_MS = 500; // A slower model has no gallery, which would hold up the controls.
const MORPH_MS = 2500;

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

/** Replaces a frame's picture once the next is decoded, and returns the address of its PNG. */
async function show(frame, image, alt, notes = {}) {
  const picture = new Image();
  picture.src = URL.createObjectURL(await encodePng(image, facts, notes));
  picture.alt = alt;
  await picture.decode();
  URL.revokeObjectURL(frame.firstChild?.src);
  frame.replaceChildren(picture);
  return picture.src;
}

async function drawPicture(from, to, t) {
  const padded = ({ seed }) => String(seed).padStart(4, "0");
  let image, caption, name, notes;
  if (t === 0 || t === 1) {
    const end = t ? to : from;
    image = await generate(seedToZ(end.seed, facts.zDim), end.label);
    caption = `Seed ${describe(end)}`;
    name = `seed${padded(end)}.png`;
    notes = { seed: end.seed };
    if (facts.classNames.length) notes.class = facts.classNames[end.label];
  } else {
    const percent = Math.round(100 * t);
    image = await morph(from, to, t);
    caption = `${percent}% of the way from seed ${describe(from)} to seed ${describe(to)}`;
    name = `seed${padded(from)}-seed${padded(to)}-${percent}.png`;
    notes = { morph: caption };
  }
  byId("save").href = await show(byId("picture"), image, caption, notes);
  byId("save").download = name;
  byId("caption").textContent = caption;
}

/** The seeds around the chosen one. It stops as soon as a control moves. */
async function drawGallery(seed, chosenClass) {
  byId("gallery").hidden = fastestMs > GALLERY_LIMIT_MS;
  if (byId("gallery").hidden) return;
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
    try {
      if (!form.checkValidity())
        throw new Error(`A seed is a whole number from 0 to ${fields.seed.max}.`);
      const from = withClass(fields.seed.valueAsNumber, fields.class.value);
      const to = withClass(
        fields.to_seed.valueAsNumber,
        fields.to_class.value || fields.class.value,
      );
      await drawPicture(from, to, fields.morph.valueAsNumber);
      await drawGallery(from.seed, fields.class.value);
      byId("problem").hidden = true;
    } catch (error) {
      report(error);
    }
  }
  main.setAttribute("aria-busy", (drawing = false));
}

function report(error) {
  byId("problem").textContent = error.message;
  byId("problem").hidden = false;
}

/** Moves the slider to and fro, from where it is. */
function play() {
  const started = performance.now() - fields.morph.valueAsNumber * MORPH_MS;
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
  if (field !== fields.morph) fields.morph.value = field.name.startsWith("to_") ? 1 : 0;
  redraw();
}

function choose(field, value) {
  field.value = value;
  changed(field);
  writeAddress();
}

function writeAddress() {
  history.replaceState(null, "", `#${new URLSearchParams(new FormData(form))}`);
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  form.reset();
  for (const field of fields) {
    if (given.has(field.name)) field.value = given.get(field.name);
    if (field.selectedIndex === -1) field.selectedIndex = 0;
  }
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
  byId("gallery").innerHTML = '<button><span class="frame"></span><span></span></button>'.repeat(
    GALLERY_SIZE,
  );
}

function listen() {
  form.oninput = (event) => changed(event.target);
  form.onchange = writeAddress;
  form.onsubmit = (event) => event.preventDefault();
  window.onhashchange = readAddress;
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
  readAddress();
}

start().catch(report);

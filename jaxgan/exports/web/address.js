// Keeps the form's values in the address, with an entry in the history for each finished choice.

const TYPING_MS = 700; // A pause this long finishes a typed seed.
let typing;
let inAddress;

const addressOf = (form) => `#${new URLSearchParams(new FormData(form))}`;

function writeAddress(form) {
  clearTimeout(typing);
  if (!form.checkValidity() || addressOf(form) === inAddress) return;
  history.pushState(null, "", (inAddress = addressOf(form)));
}

function writeAddressSoon(form) {
  clearTimeout(typing);
  typing = setTimeout(writeAddress, TYPING_MS, form);
}

/** Sets the form. Returns a note on any value that it could not take. */
function readAddress(form) {
  clearTimeout(typing);
  const given = new URLSearchParams(location.hash.slice(1));
  const refused = [];
  form.reset();
  for (const field of [...form.elements].filter(({ name }) => name && given.has(name))) {
    const [usual, text] = [field.value, given.get(field.name)];
    const wanted = /^(\d+\.?\d*|\.\d+)$/.test(text) ? String(Number(text)) : text;
    field.value = wanted;
    const isNear = field.type === "range" && wanted && Math.abs(field.value - wanted) < 0.01;
    if ((field.value === wanted || isNear) && field.checkValidity()) continue;
    field.value = usual;
    refused.push(`${field.name}=${text.slice(0, 20)}`);
  }
  inAddress = addressOf(form);
  if (!refused.length) return "";
  return `This model has no ${refused.join(" or ")}, so the page shows its default.`;
}

// Loads LiteRT.js and model.tflite. An error's message is for the visitor, and its `advice`
// for the publisher.

const CDN = "https://cdn.jsdelivr.net/npm/";

/** Returns an async function from z and a class number to HWC floats. */
async function loadGenerator(runtimeVersion) {
  if (location.protocol === "file:") {
    throw new Error(
      "A browser does not let a page that is opened as a file read the model beside it. " +
        "Run this in the page's folder, and then open http://localhost:8000.\n\n" +
        "    python3 -m http.server --bind 127.0.0.1",
    );
  }
  const [liteRt, bytes] = await Promise.all([
    loadRuntime(runtimeVersion).catch(
      explain(
        "The page could not load the program that draws. Check your connection, and reload.",
        "LiteRT.js comes from jsDelivr. To put a copy beside the page, run this in its folder.\n\n" +
          `    npm install --prefix . @litertjs/core@${runtimeVersion}`,
      ),
    ),
    download("model.tflite").catch(
      explain(
        "The page could not load its model. Check your connection, and reload.",
        "model.tflite was not found. Put it in the same folder as index.html.",
      ),
    ),
  ]);
  // On the CPU, since a GPU's arithmetic differs from one device to the next.
  const model = await liteRt
    .loadAndCompile(bytes, { accelerator: "wasm" })
    .catch(
      explain(
        "The model does not run on this device. Reload, or try a computer.",
        "If it fails on every device, model.tflite is damaged. Copy it again.",
      ),
    );

  return async (z, label) => {
    const inputs = {
      z: new liteRt.Tensor(z, [1, z.length]),
      labels: new liteRt.Tensor(Int32Array.of(label), [1]),
    };
    const { output } = await model.run(inputs);
    const image = output.toTypedArray();
    for (const tensor of [inputs.z, inputs.labels, output]) tensor.delete();
    return image;
  };
}

/** From node_modules beside the page if it is there, and otherwise from the CDN. */
async function loadRuntime(version) {
  // The file is parsed because some hosts answer for a missing one with a page.
  const local = await fetch("node_modules/@litertjs/core/package.json")
    .then((response) => response.json())
    .catch(() => null);
  const folder = (name) =>
    local?.name === "@litertjs/core" ? `./node_modules/${name}` : `${CDN}${name}@${version}`;
  const imports = Object.fromEntries(
    ["@litertjs/core", "@litertjs/wasm-utils"].map((name) => [
      name,
      `${folder(name)}/dist/index.js`,
    ]),
  );
  const map = document.createElement("script");
  map.type = "importmap";
  map.textContent = JSON.stringify({ imports });
  document.head.append(map);
  const liteRt = await import("@litertjs/core");
  await liteRt.loadLiteRt(`${folder("@litertjs/core")}/wasm/`);
  return liteRt;
}

async function download(url) {
  // Revalidated, so that a new export in the same place never runs the earlier model.
  const response = await fetch(url, { cache: "no-cache" });
  if (!response.ok) throw new Error(`HTTP status ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

function explain(message, advice) {
  return (cause) => {
    const reported = `The browser reported: ${cause?.message ?? "a failed download"}`;
    throw Object.assign(new Error(message), { advice: `${advice}\n\n${reported}` });
  };
}

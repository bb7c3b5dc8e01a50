// A canvas would enlarge too, but it rounds the colours of translucent pixels.

/** HWC floats at a longer side of `side`, with their shape. Colours are weighed by their alpha. */
function enlarge(image, { height, width, channels, smooth }, side) {
  const scale = side / Math.max(height, width);
  const shape = { height: Math.round(height * scale), width: Math.round(width * scale), channels };
  if (scale === 1) return [image, shape];
  const taps = (place, count, larger) => {
    const at = Math.min(Math.max(((place + 0.5) * count) / larger - 0.5, 0), count - 1);
    const share = smooth ? at % 1 : Math.round(at % 1);
    return [
      [Math.floor(at), 1 - share],
      [Math.ceil(at), share],
    ];
  };
  const clipped = image.map((value) => Math.min(Math.max(value, -1), 1));
  const columns = Array.from({ length: shape.width }, (_, x) => taps(x, width, shape.width));
  const large = new Float32Array(shape.height * shape.width * channels);
  const colours = Math.min(channels, 3);
  for (let y = 0, to = 0; y < shape.height; y++) {
    const rows = taps(y, height, shape.height);
    for (let x = 0; x < shape.width; x++, to += channels) {
      let cover = 0;
      for (const [row, down] of rows) {
        for (const [column, across] of columns[x]) {
          const from = (row * width + column) * channels;
          const weight = down * across * (channels === 4 ? (clipped[from + 3] + 1) / 2 : 1);
          for (let c = 0; c < colours; c++) large[to + c] += weight * clipped[from + c];
          cover += weight;
        }
      }
      for (let c = 0; c < colours; c++) large[to + c] /= cover || 1;
      if (channels === 4) large[to + 3] = 2 * cover - 1;
    }
  }
  return [large, shape];
}

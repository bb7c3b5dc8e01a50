// A canvas would round the colours of translucent pixels, and cannot note the seed in the file.

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

const bigEndian = (number) => Uint8Array.of(number >>> 24, number >>> 16, number >>> 8, number);
const utf8 = (text) => new TextEncoder().encode(text);

function chunk(type, content) {
  const update = (crc, byte) => CRC_TABLE[(crc ^ byte) & 255] ^ (crc >>> 8);
  const crc = ~content.reduce(update, utf8(type).reduce(update, ~0));
  return new Blob([bigEndian(content.length), type, content, bigEndian(crc)]);
}

/** A PNG of HWC floats, clipped to [-1, 1], with `notes` as its text. */
async function encodePng(image, { height, width, channels }, notes) {
  const stride = width * channels;
  const rows = new Uint8ClampedArray(height * (stride + 1)); // Each begins with its filter, 0.
  image.forEach((value, i) => (rows[i + 1 + Math.floor(i / stride)] = (value + 1) * 127.5));
  const deflated = new Blob([rows]).stream().pipeThrough(new CompressionStream("deflate"));
  const colorType = { 1: 0, 3: 2, 4: 6 }[channels];
  const parts = [
    Uint8Array.of(0x89, ...utf8("PNG\r\n\x1a\n")),
    chunk("IHDR", Uint8Array.of(...bigEndian(width), ...bigEndian(height), 8, colorType, 0, 0, 0)),
    ...Object.entries(notes).map(([key, text]) => chunk("iTXt", utf8(`${key}\0\0\0\0\0${text}`))),
    chunk("IDAT", new Uint8Array(await new Response(deflated).arrayBuffer())),
    chunk("IEND", new Uint8Array()),
  ];
  return new Blob(parts, { type: "image/png" });
}

// Gives each seed the z that `jaxgan sample --seeds` gives it, and morphs between two.

/** The Mersenne Twister, MT19937. Returns a function that gives its next 32 bits. */
function twister(seed) {
  const state = new Uint32Array(624);
  state[0] = seed;
  for (let i = 1; i < 624; i++) {
    state[i] = Math.imul(1812433253, state[i - 1] ^ (state[i - 1] >>> 30)) + i;
  }
  let i = 0;
  return () => {
    const next = (i + 1) % 624;
    const joined = (state[i] & 0x80000000) | (state[next] & 0x7fffffff);
    let y = state[(i + 397) % 624] ^ (joined >>> 1) ^ (joined & 1 ? 0x9908b0df : 0);
    state[i] = y;
    i = next;
    y ^= y >>> 11;
    y ^= (y << 7) & 0x9d2c5680;
    y ^= (y << 15) & 0xefc60000;
    return (y ^ (y >>> 18)) >>> 0;
  };
}

/** `numpy.random.RandomState(seed).randn(size)` as float32, by the polar method. */
function seedToZ(seed, size) {
  const bits = twister(seed);
  const uniform = () => ((bits() >>> 5) * 2 ** 26 + (bits() >>> 6)) / 2 ** 52 - 1;
  const z = [];
  while (z.length < size) {
    const x = uniform();
    const y = uniform();
    const squared = x * x + y * y;
    if (squared > 0 && squared < 1) {
      const scale = Math.sqrt((-2 * Math.log(squared)) / squared);
      z.push(scale * y, scale * x);
    }
  }
  return Float32Array.from(z.slice(0, size));
}

function lerp(a, b, t) {
  return a.map((value, i) => (1 - t) * value + t * b[i]);
}

/** The path of the films: a straight line, pushed out so that z does not shorten on the way. */
function between(a, b, t) {
  const mixed = lerp(a, b, t);
  const length = (1 - t) * Math.hypot(...a) + t * Math.hypot(...b);
  const scale = length / Math.max(Math.hypot(...mixed), 1e-12);
  return mixed.map((value) => scale * value);
}

// The page's data: unpacking it, finding a row, and thinning a stretch of rows to the pixels at hand.
"use strict";

const ARRAYS = { u1: Uint8Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array };

async function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if (!("packed" in value)) {
    for (const key of Object.keys(value)) value[key] = await unpack(value[key]);
    return value;
  }
  const zipped = new Blob([Uint8Array.from(atob(value.packed), (letter) => letter.charCodeAt(0))]).stream();
  const planes = new Uint8Array(await new Response(zipped.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
  const size = ARRAYS[value.kind].BYTES_PER_ELEMENT, count = planes.length / size, bytes = new Uint8Array(planes.length);
  for (let plane = 0; plane < size; plane++)
    for (let cell = 0; cell < count; cell++) bytes[cell * size + plane] = planes[plane * count + cell];
  const cells = new ARRAYS[value.kind](bytes.buffer);
  if (!("first" in value)) return cells;
  let whole = value.first; // the cells are steps, whose sign is their last bit
  return Float64Array.from(cells, (step) => (whole += value.unit * (step % 2 ? -(step + 1) / 2 : step / 2)) / value.scale);
}

function edgesOf(lengths) {
  const edges = new Uint32Array(lengths.length + 1);
  lengths.forEach((length, place) => (edges[place + 1] = edges[place] + length));
  return edges;
}

// The last place from `low` to `high` at which a rising function is at most `value`.
function lastAtMost(at, value, low, high) {
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (at(middle) <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

const runAt = (edges, row) => lastAtMost((place) => edges[place], row, 0, edges.length - 2);

// For each lane, the [left, right] of its runs in view. Each is at least two pixels wide, and those that touch are joined.
function spansOf(track, start, end, pixel) {
  const spans = track.names.map(() => []), { edges, lanes } = track;
  for (let run = runAt(edges, start); run < lanes.length && edges[run] < end; run++) {
    if (!lanes[run]) continue;
    const own = spans[lanes[run] - 1], last = own.at(-1);
    const left = Math.min(edges[run], end - 2 * pixel), right = Math.max(edges[run + 1], left + 2 * pixel);
    if (last && left < last[1]) last[1] = right;
    else own.push([left, right]);
  }
  return spans;
}

// The least of `lows` and the greatest of `highs` in each pixel.
function extremesOf(lows, highs, base, bin, start, end, pixel) {
  const stride = Math.max(1, Math.floor(pixel / bin)), found = { x: [], low: [], high: [] };
  const stop = Math.min(lows.length, Math.ceil(end / bin));
  for (let first = Math.floor(start / bin); first < stop; first += stride) {
    const last = Math.min(first + stride, stop);
    let low = Infinity, high = -Infinity;
    for (let place = first; place < last; place++) {
      if (lows[place] < low) low = lows[place];
      if (highs[place] > high) high = highs[place];
    }
    found.x.push(((first + last) / 2) * bin);
    found.low.push(low <= high ? low + base : NaN);
    found.high.push(low <= high ? high + base : NaN);
  }
  return found;
}

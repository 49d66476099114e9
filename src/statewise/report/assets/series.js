// The page's data: unpacking it, reading a row, and thinning a stretch of rows to the pixels at hand.
"use strict";

const ARRAYS = { u1: Uint8Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array };
const DAY = 86400000, MINUTE = 60000; // milliseconds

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
  return new ARRAYS[value.kind](bytes.buffer);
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

function timeAt({ rows, times }, row) {
  if (rows.length === 1) return times[0];
  const knot = runAt(rows, row);
  return times[knot] + ((times[knot + 1] - times[knot]) * (row - rows[knot])) / (rows[knot + 1] - rows[knot]);
}

function timeText(clock, time) {
  if (clock.kind === "number") return String(+time.toPrecision(14));
  const stamp = new Date(Math.round(time)).toISOString().replace("T", " ");
  const end = { [DAY]: 10, [MINUTE]: 16, 1000: 19, 1: 23 }[clock.unit];
  if (clock.kind === "date") return stamp.slice(0, end);
  return (time >= DAY ? `${Math.floor(time / DAY)}d ` : "") + stamp.slice(11, Math.max(end, 16));
}

// Times without what they share: seconds that are all zero, and a date that the one before has given.
function tickTexts(clock, times) {
  const unit = [DAY, MINUTE, 1000].find((size) => times.every((time) => time % size === 0)) ?? 1;
  const texts = times.map((time) => timeText({ ...clock, unit }, time));
  if (clock.kind !== "date" || unit === DAY) return texts;
  return texts.map((text, place) => (texts[place - 1]?.startsWith(text.slice(0, 10)) ? text.slice(11) : text));
}

function valueText(signal, value) {
  if (Number.isNaN(value)) return "missing";
  return signal.levels?.[value + signal.base] ?? String(+(+value.toPrecision(7) + signal.base).toPrecision(15));
}

// Boxes for the runs in view, each at least two pixels wide. Those of rarer lanes come last, and so lie on top.
function boxesOf(track, start, end, pixel) {
  const spans = track.names.map(() => []), { edges, lanes } = track;
  for (let run = runAt(edges, start); run < lanes.length && edges[run] < end; run++) {
    if (!lanes[run]) continue;
    const own = spans[lanes[run] - 1], last = own.at(-1);
    const left = Math.min(edges[run], end - 2 * pixel), right = Math.max(edges[run + 1], left + 2 * pixel);
    if (last && left < last[1]) last[1] = right;
    else own.push([left, right]);
  }
  const boxes = { left: [], right: [], top: [], bottom: [], colour: [] };
  for (const lane of track.commonestFirst)
    for (const [left, right] of spans[lane]) {
      boxes.left.push(Math.max(left, start));
      boxes.right.push(Math.min(right, end));
      boxes.top.push(lane - 0.42);
      boxes.bottom.push(lane + 0.42);
      boxes.colour.push(track.colours[lane]);
    }
  return boxes;
}

// The least of `lows` and the greatest of `highs` in each pixel.
function extremesOf(lows, highs, base, bin, start, end, pixel) {
  const stride = Math.max(1, Math.floor(pixel / bin)), found = { x: [], low: [], high: [] };
  const stop = Math.min(lows.length, Math.ceil(end / bin) + 1);
  for (let first = Math.max(0, Math.floor(start / bin) - 1); first < stop; first += stride) {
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

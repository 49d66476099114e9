// Where the labels of a timeline go.
"use strict";

const TICK_GAP = 95, DATE_WIDTH = 82, NAME_WIDTH = 120, LETTER_WIDTH = 8; // pixels
const TIME_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 28].map((count) => count * DAY),
].sort((one, other) => one - other);

// The next of 1, 2, 5, 10, 20 and so on.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

// The round times after `first`, up to `last`, at least `least` apart. Long steps are whole months.
function roundTimes(first, last, least, kind) {
  const times = [];
  if (kind === "date" && least > TIME_STEPS.at(-1)) {
    const wanted = least / (30 * DAY), months = [1, 2, 3, 6].find((count) => count >= wanted) ?? 12 * roundStep(Math.max(wanted / 12, 1));
    const date = new Date(first), startOf = (month) => new Date(0).setUTCFullYear(0, month);
    let month = months * Math.floor((12 * date.getUTCFullYear() + date.getUTCMonth()) / months);
    for (; startOf(month) <= last; month += months) if (startOf(month) >= first) times.push(startOf(month));
    return times;
  }
  const step = (kind !== "exact" && least >= SECOND / 2 && TIME_STEPS.find((each) => each >= least)) || roundStep(least);
  const opening = Math.ceil(first / step), count = Math.floor(last / step) - opening + 1;
  return Array.from({ length: count }, (_, place) => +((opening + place) * step).toPrecision(15));
}

// The [row, text] of each tick. Every sequence has its own round times, or else its first, as far as they have room.
function ticksOf({ clock, numbers }, offsets, start, end, pixel) {
  const at = (row) => (clock?.times ?? numbers)[row], kind = clock?.kind ?? "exact", ticks = [];
  const room = (value) => pixel * (kind === "exact" ? LETTER_WIDTH * (numberText(value, 15).length + 2) : DATE_WIDTH);
  const hasRoom = (row, value) => row + room(value) < end && (!ticks.length || row >= ticks.at(-1)[0] + room(ticks.at(-1)[1]));
  for (let sequence = runAt(offsets, start); offsets[sequence] < end; sequence++) {
    const first = Math.max(Math.ceil(start), offsets[sequence]), last = Math.min(Math.ceil(end), offsets[sequence + 1]) - 1;
    const least = ((at(last) - at(first)) * Math.max(1, Math.min(TICK_GAP * pixel, (end - start) / 5))) / (last - first);
    const round = least > 0 && last - first > TICK_GAP * pixel ? roundTimes(at(first), at(last), least, kind) : [];
    const before = ticks.length;
    for (const time of round) {
      const row = lastAtMost(at, time, first, last), value = time - at(row) < least / 10 ? time : at(row);
      if (hasRoom(row, value)) ticks.push([row, value]);
    }
    if (ticks.length === before && first <= last && hasRoom(first, at(first))) ticks.push([first, at(first)]);
  }
  if (kind === "exact") return ticks.map(([row, value]) => [row, clock ? timeText(clock, value) : grouped(Math.round(value))]);
  const exact = [DAY, MINUTE, SECOND].find((size) => ticks.every(([, time]) => time % size === 0)) ?? 1;
  const apart = Math.min(...ticks.slice(1).map(([, time], place) => Math.abs(time - ticks[place][1])));
  const unit = Math.max(exact, [MINUTE, SECOND].find((size) => apart >= 5 * size) ?? 1);
  const texts = ticks.map(([, time]) => timeText({ kind, unit }, time));
  return texts.map((text, place) => {
    if (kind !== "date" || unit === DAY) return [ticks[place][0], text];
    const [date, time] = text.split(" ");
    return [ticks[place][0], texts[place - 1]?.startsWith(date) ? time : `${time}\n${date}`];
  });
}

// The [row, sequence] at which names begin. Where all cannot have room, some are left out.
function namePlaces(offsets, nameOf, start, end, pixel) {
  const places = [];
  for (let sequence = runAt(offsets, start), free = start; offsets[sequence] < end; sequence++) {
    const row = Math.max(start, offsets[sequence]), own = Math.min(end, offsets[sequence + 1]) - row;
    const wanted = Math.min(NAME_WIDTH, LETTER_WIDTH * (nameOf(sequence).length + 1.5)) * pixel;
    const needed = own >= Math.min(wanted, (NAME_WIDTH / 2) * pixel) ? own : wanted; // a name may take two lines
    if (row < free || row + needed > end + pixel / 2) continue;
    places.push([row, sequence]);
    free = row + needed;
  }
  return places;
}

// The [value, text] of each mark on a signal's own scale.
function levelsOf(signal, least, most) {
  if (signal.levels) return signal.levels.length <= 5 ? [...signal.levels.entries()] : [];
  if (signal.isScore) {
    const above = most > 1000 ? [10 ** Math.floor(Math.log10(most))] : most > 10 ? [10, 100] : [2, 5];
    return [...(most > 1000 ? [] : [0]), signal.limit, ...above].map((value) => [value, value === signal.limit ? `limit ${value}` : numberText(value)]);
  }
  const values = [3.2, 5].map((parts) => roundTimes(least, most, (most - least) / parts, "exact")).find((each) => each.length > 1) ?? [];
  return values.map((value) => [value, Math.abs(value) >= 1e7 ? (+value.toPrecision(12)).toExponential() : numberText(value, 12)]);
}

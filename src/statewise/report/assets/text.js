// Numbers and times as text. Users' names reach the page only through `element`, as text and never as markup.
"use strict";

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR; // milliseconds
const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 20 }).format;

function element(tag, parent, text = "", className = "") {
  const made = parent.appendChild(document.createElement(tag));
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

// With at least `digits` significant digits, and all those before the point.
function numberText(value, digits = 4) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-5)) return (+value.toPrecision(digits)).toExponential();
  return grouped(size >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits) + 0);
}

function shareText(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${(100 * share).toFixed(1)}%`;
}

function lengthText(length) {
  const [name, size] = [["days", DAY], ["h", HOUR], ["min", MINUTE]].find(([, each]) => length >= 2 * each) ?? ["s", SECOND];
  return `${numberText(length / size, 3)} ${name}`;
}

// A time down to its `unit`: a day, a minute, a second or a millisecond.
function timeText({ kind, unit }, time) {
  if (kind === "exact") return String(+time.toPrecision(15));
  const stamp = new Date(Math.round(time)).toISOString().replace("T", " ");
  const end = { [DAY]: 10, [MINUTE]: 16, [SECOND]: 19, 1: 23 }[unit];
  if (kind === "date") return stamp.slice(0, end);
  return (time >= DAY ? `${Math.floor(time / DAY)}d ` : "") + stamp.slice(11, Math.max(end, 16));
}

function valueText(signal, value, digits = 7) {
  if (Number.isNaN(value)) return "missing";
  return signal.levels?.[value + signal.base] ?? String(+(+value.toPrecision(digits) + signal.base).toPrecision(15));
}

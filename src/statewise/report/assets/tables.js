// Tables that hold every row, and sort, filter and download them.
"use strict";

const PAGE_ROWS = 15, PRINTED_ROWS = 1000, LONG_TEXT = 30, MOST_FIXED_DECIMALS = 3;
const PRINT_ZOOM = 0.85;
const BAR = "#0072b2", BAR_RANGE = "#0072b255";
// A spreadsheet runs a cell that begins like a formula, and in some countries a cell also begins after a semicolon.
const FORMULA = /(^|;)([\s"]*[=+\-@＝＋－＠])/g, NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

// How a column's values are shown.
function formatOf(column) {
  const { kind, decimals } = column;
  if (kind === "text") return (code) => column.words[code];
  const fixed = (decimals ?? Infinity) <= MOST_FIXED_DECIMALS && new Intl.NumberFormat("en", { minimumFractionDigits: decimals }).format;
  const format = { number: fixed || numberText, share: shareText, length: lengthText }[kind] ?? ((time) => timeText(column, time));
  return (value) => (Number.isNaN(value) ? "" : format(value));
}

const csvText = (text) => `"${(NUMBER.test(text) ? text : text.replace(FORMULA, "$1'$2")).replaceAll('"', '""')}"`;

function csvCell(column, value) {
  if (column.kind === "text") return csvText(column.words[value]);
  if (Number.isNaN(value)) return "";
  return ["date", "clock"].includes(column.kind) ? timeText(column, value) : column.kind === "length" ? value / SECOND : value;
}

// Whether a value passes a filter: text that it holds or, in a single column of numbers, one to equal or to compare with.
function testOf(column, typed, isAlone) {
  const [, sign, rest] = typed.match(/^([<>]?)\s*(.*?)%?$/), number = rest.replaceAll(",", "");
  if (isAlone && NUMBER.test(number) && ["number", "share", "exact"].includes(column.kind)) {
    const bound = number / (column.kind === "share" ? 100 : 1);
    return (value) => (sign === "<" ? value < bound : sign === ">" ? value > bound : value === bound || column.format(value) === typed);
  }
  return (value) => column.format(value).toLowerCase().includes(typed);
}

// Undoes `Table._beyond_others`.
function restoreTimes(columns) {
  const [from, to, length] = ["from", "to", "length"].map((name) => columns.find((column) => column.name === name));
  if (!to) return;
  to.values = to.values.map((rest, row, all) => (rest + from.values[(row + 1) % all.length]).toFixed(to.restoredTo));
  length.values = length.values.map((rest, row) => (rest + (to.values[row] - from.values[row])).toFixed(length.restoredTo));
}

class Table {
  constructor(section, data, onChoice) {
    Object.assign(this, data, { section, onChoice, first: 0, chosen: null, printing: false });
    restoreTimes(this.columns);
    this.order = this.kept = Uint32Array.from(this.columns[0].values.keys());
    for (const column of this.columns) {
      column.format = formatOf(column);
      column.head = element("th", this.part("thead tr"), "", column.kind);
      element("button", column.head, column.name);
      column.head.dataset.name = column.name;
      column.head.onclick = () => this.sort(column);
      element("option", this.part("select"), `in ${column.name}`);
    }
    this.part("input").oninput = this.part("select").onchange = () => this.filter();
    this.part(".download").onclick = () => this.download();
    this.part(".previous").onclick = () => this.turn(-PAGE_ROWS);
    this.part(".next").onclick = () => this.turn(PAGE_ROWS);
    this.draw();
  }

  part(selector) {
    return this.section.querySelector(selector);
  }

  sort(column) {
    const sign = column.head.getAttribute("aria-sort") === "ascending" ? -1 : 1, { words } = column;
    const ranks = words && new Map([...words].sort(inOrder).map((word, rank) => [word, rank]));
    const keys = words ? column.values.map((code) => ranks.get(words[code])) : column.values;
    this.order.sort((one, other) => isNaN(keys[one]) - isNaN(keys[other]) || sign * (keys[one] - keys[other]) || one - other);
    for (const { head } of this.columns) head.removeAttribute("aria-sort");
    column.head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    this.filter();
  }

  filter() {
    const typed = this.part("input").value.trim().toLowerCase(), only = this.columns[this.part("select").selectedIndex - 1];
    const tests = (only ? [only] : this.columns).map((column) => [column.values, testOf(column, typed, !!only)]);
    this.kept = typed ? this.order.filter((row) => tests.some(([values, passes]) => passes(values[row]))) : this.order;
    this.turn(-this.first);
  }

  turn(rows) {
    this.first += rows;
    this.draw();
  }

  draw() {
    const [first, most] = this.printing ? [0, PRINTED_ROWS] : [this.first, PAGE_ROWS];
    const rows = this.kept.subarray(first, first + most), { length } = this.kept, all = this.order.length;
    this.part("tbody").replaceChildren();
    const barEnd = Math.max(0, ...this.bar.flatMap((place) => Array.from(rows, (row) => this.columns[place].values[row] || 0)));
    rows.forEach((row) => this.addLine(row, barEnd));
    this.fitPaper();
    this.part(".previous").disabled = !first;
    this.part(".next").disabled = first + most >= length;
    this.part(".previous").hidden = this.part(".next").hidden = length <= most;
    this.part(".pager").hidden = rows.length === all;
    const shown = length ? `Lines ${grouped(first + 1)} to ${grouped(first + rows.length)} of ${grouped(length)}` : "No lines";
    this.part(".count").textContent = `${shown}${length < all ? " that match" : ""}. The download has all ${grouped(all)}.`;
  }

  // Paper cannot scroll, so there a wide table shrinks.
  fitPaper() {
    const table = this.part("table");
    table.classList.toggle("printing", this.printing);
    table.style.cssText = this.printing ? "width: min-content" : "";
    if (this.printing) table.style.cssText = `zoom: ${Math.min(PRINT_ZOOM, PAPER_WIDTH / table.offsetWidth)}`;
  }

  addLine(row, barEnd) {
    const line = element("tr", this.part("tbody"));
    for (const { kind, format, values } of this.columns) {
      const text = format(values[row]);
      element("td", line, text, text.length > LONG_TEXT ? `${kind} long` : kind);
    }
    if (barEnd) this.addBar(line.cells[this.bar[0]], ...this.bar.map((place) => (100 * this.columns[place].values[row]) / barEnd));
    if (!this.spans?.lengths[row]) return;
    line.tabIndex = 0;
    line.setAttribute("aria-current", row === this.chosen);
    line.onkeydown = (event) => [" ", "Enter"].includes(event.key) && (event.preventDefault(), line.click());
    line.onclick = () => {
      this.chosen = row;
      for (const other of line.parentNode.children) other.setAttribute("aria-current", other === line);
      this.onChoice(this.spans.starts[row], this.spans.starts[row] + this.spans.lengths[row], this.leads?.[row]);
    };
  }

  // A bar from `low` to `high` with a mark at the value, all as percentages of the longest.
  addBar(cell, value, low = 0, high = value) {
    const stripe = (colour, from, to) => `linear-gradient(to right, #0000 ${from}, ${colour} ${from} ${to}, #0000 ${to})`;
    cell.classList.add("bar");
    cell.style.backgroundImage = [stripe(BAR, `calc(${value}% - 2px)`, `calc(${value}% + 2px)`), stripe(BAR_RANGE, `${low}%`, `${high}%`)];
  }

  download() {
    const names = this.columns.map(({ name, kind }) => csvText(kind === "length" ? `${name} (seconds)` : name));
    const lines = Array.from(this.order, (row) => `${this.columns.map((column) => csvCell(column, column.values[row]))}\r\n`);
    const file = new Blob([`\ufeff${names}\r\n`, lines.join("")], { type: "text/csv" }); // Excel needs the mark to read UTF-8
    const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${this.heading.split(",")[0].toLowerCase()}.csv` });
    link.click();
  }
}

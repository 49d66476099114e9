// Draws the timeline. Every SVG is 100 units each way, so that its units are percentages.
"use strict";

const PANELS = 8, MOST_NAMED_LANES = 30, LONGEST_LANE_NAME = 40, FEWEST_ROWS = 5, MOST_DIVIDERS = 200, SHADE = 0.3;
const PAPER_WIDTH = 670; // pixels between the margins of an A4 or Letter page
const SVG = "http://www.w3.org/2000/svg";
const byId = (id) => document.getElementById(id);

function paled(colour) {
  const channels = [1, 3, 5].map((at) => Math.round(255 - SHADE * (255 - parseInt(colour.slice(at, at + 2), 16))));
  return `rgb(${channels})`;
}

// Labels in the margin, and a frame beside them.
function addStrip(parent, className) {
  const strip = element("div", parent, "", `strip ${className}`);
  return { labels: element("div", strip, "", "labels"), frame: element("div", strip, "", "frame") };
}

// Fills a frame with paths, each given by its attributes.
function paint(frame, paths) {
  const picture = document.createElementNS(SVG, "svg");
  picture.setAttribute("viewBox", "0 0 100 100");
  picture.setAttribute("preserveAspectRatio", "none");
  for (const attributes of paths) {
    const path = picture.appendChild(document.createElementNS(SVG, "path"));
    for (const [name, value] of Object.entries(attributes)) path.setAttribute(name, value);
  }
  frame.replaceChildren(picture);
}

// The places of `found` in unbroken stretches: a missing value, or the start of a sequence, begins another.
function stretchesOf(found, offsets) {
  const stretches = [];
  found.x.forEach((x, place) => {
    if (Number.isNaN(found.low[place])) return;
    const isNew = offsets && runAt(offsets, x) !== runAt(offsets, found.x[place - 1]);
    if (isNew || stretches.at(-1)?.at(-1) !== place - 1) stretches.push([]);
    stretches.at(-1).push(place);
  });
  return stretches;
}

class Timeline {
  constructor(holder, data) {
    Object.assign(this, { holder, data, offsets: edgesOf(data.lengths), choice: null, printing: false });
    holder.style.setProperty("--letters", Math.max(0, ...data.tracks.flatMap((track) => track.names.map((name) => name.length))));
    this.names = this.offsets.length > 2 && data.chosen === null ? addStrip(holder, "names") : null;
    this.axes = data.signals.length > 2 ? [addStrip(holder, "axis")] : [];
    data.tracks.forEach((track) => this.addTrack(track));
    this.panels = data.signals.slice(0, PANELS).map((_, place) => this.addPanel(place));
    this.axes.push(addStrip(holder, "axis"));
    for (const { labels } of this.axes) labels.textContent = !data.clock ? "row" : data.clock.kind === "exact" ? data.clock.name : "";
    this.addSequenceMenu();
    this.showSequence(data.chosen ?? data.opening);
    new ResizeObserver(() => this.drawnWidth === this.width || this.draw()).observe(byId("overlay"));
  }

  get width() {
    return Math.max(1, this.printing ? PAPER_WIDTH - byId("overlay").offsetLeft : byId("overlay").clientWidth);
  }

  addTrack(track) {
    const rows = track.names.map(() => 0), isNamed = rows.length <= MOST_NAMED_LANES;
    track.lanes.forEach((lane, run) => lane && (rows[lane - 1] += track.lengths[run]));
    track.commonestFirst = [...rows.keys()].sort((one, other) => rows[other] - rows[one]);
    track.edges = edgesOf(track.lengths);
    const block = element("div", this.holder, "", isNamed ? "track" : "track thin");
    element("div", block, track.title, "caption");
    track.frames = track.names.map((name) => {
      const { labels, frame } = addStrip(block, "lane");
      if (isNamed) labels.textContent = name.length > LONGEST_LANE_NAME ? `${name.slice(0, LONGEST_LANE_NAME)}…` : name;
      return frame;
    });
  }

  addPanel(place) {
    const { signals } = this.data, isTall = signals.length <= 2 || (!place && (signals[0].isScore || signals[0].band));
    const block = element("div", this.holder, "", isTall ? "panel tall" : "panel");
    const caption = element("div", block, signals.length > PANELS ? "" : signals[place].name, "caption");
    const panel = { signal: signals[place], ...addStrip(block, "") };
    if (signals.length <= PANELS) return panel;
    panel.menu = element("select", caption);
    panel.menu.setAttribute("aria-label", "Column to show");
    for (const signal of signals) element("option", panel.menu, signal.name);
    panel.menu.selectedIndex = place;
    panel.menu.onchange = () => ((panel.signal = signals[panel.menu.selectedIndex]), this.draw());
    return panel;
  }

  addSequenceMenu() {
    const menu = byId("sequence"), { sequences, chosen, noun } = this.data;
    if ((menu.hidden = !(sequences?.length > 1))) return;
    if (chosen === null) element("option", menu, `every ${noun}`).value = "";
    sequences.forEach((name, sequence) => (element("option", menu, `${noun} ${name}`).value = sequence));
    menu.onchange = () => this.showSequence(menu.value ? +menu.value : null);
  }

  sequenceName(sequence) {
    return this.data.sequences?.[sequence] ?? `number ${sequence}`;
  }

  // Keeps the view within one sequence, or with null lets it cover all.
  showSequence(sequence) {
    this.bounds = sequence === null ? [0, this.data.rows] : [this.offsets[sequence], this.offsets[sequence + 1]];
    byId("sequence").value = sequence ?? "";
    byId("subject").textContent = sequence === null ? "" : ` of ${this.data.noun} ${this.sequenceName(sequence)}`;
    this.choice = null;
    this.show(...this.bounds);
  }

  // Shows a line of a table: its rows with some on each side, and the signal that matters to it.
  showSpan(start, end, lead) {
    const sequence = runAt(this.offsets, start), signal = this.data.signals[lead], around = Math.max(end - start, 4 * FEWEST_ROWS);
    const isWhole = end - start === this.data.lengths[sequence] && this.offsets.length > 2;
    if (signal && !this.panels.some((panel) => panel.signal === signal)) [this.panels[1].signal, this.panels[1].menu.selectedIndex] = [signal, lead];
    this.showSequence(isWhole ? sequence : this.data.chosen === null ? null : sequence);
    if (isWhole) return;
    this.choice = [start, end];
    this.show(Math.max(this.offsets[sequence], start - around), Math.min(this.offsets[sequence + 1], end + around));
  }

  show(start, end) {
    const [first, last] = this.bounds, width = Math.min(last - first, Math.max(FEWEST_ROWS, end - start));
    start = Math.max(first, Math.min(last - width, start));
    this.range = { start, end: start + width };
    this.holder.dispatchEvent(new Event("moved"));
    this.draw();
  }

  // Scales the view and shifts it by a share of its width, from around `centre`.
  move(scale, shift, centre = (this.range.start + this.range.end) / 2) {
    const width = Math.min(this.data.rows, (this.range.end - this.range.start) * scale);
    this.show(centre + (shift - 0.5) * width, centre + (shift + 0.5) * width);
  }

  percent(row) {
    return +((100 * (row - this.range.start)) / (this.range.end - this.range.start)).toFixed(3);
  }

  outline(span) {
    if ((byId("choice").hidden = !span)) return;
    const [left, right] = span.map((row) => this.percent(row));
    Object.assign(byId("choice").style, { left: `${left}%`, width: `${right - left}%` });
  }

  draw() {
    const { start, end } = this.range, pixel = (end - start) / (this.drawnWidth = this.width);
    const inView = this.offsets.subarray(runAt(this.offsets, start) + 1, runAt(this.offsets, end - 1) + 1);
    const dividers = inView.length <= MOST_DIVIDERS ? [...inView] : [];
    const lines = { class: "dividers", d: dividers.map((row) => `M${this.percent(row)} 0V100`).join("") };
    const shading = this.data.tracks.map((track) => this.drawTrack(track, pixel, lines))[0] ?? [];
    for (const panel of this.panels) paint(panel.frame, [...shading, ...this.signalPaths(panel, pixel, dividers.length), lines]);
    this.drawAxes(pixel);
    this.outline(this.choice);
  }

  // Returns the signals' shading, with rarer lanes on top; none in a crowded view, where those would hide the rest.
  drawTrack(track, pixel, dividers) {
    const box = (span) => span.map((row) => Math.max(0, Math.min(100, this.percent(row))));
    const shapes = spansOf(track, this.range.start, this.range.end, pixel).map((spans) =>
      spans.map(box).map(([left, right]) => `M${left} 0H${right}V100H${left}z`).join(""));
    shapes.forEach((d, lane) => paint(track.frames[lane], [{ d, fill: track.colours[lane] }, dividers]));
    if (runAt(track.edges, this.range.end) - runAt(track.edges, this.range.start) > this.width / 2) return [];
    return track.commonestFirst.map((lane) => ({ d: shapes[lane], fill: paled(track.colours[lane]) }));
  }

  // Also labels the panel's scale, which fits what is in view.
  signalPaths({ signal, labels }, pixel, isDivided) {
    const { low, high, band, base, limit, isScore } = signal, view = [base, this.data.bin, this.range.start, this.range.end, pixel];
    const found = extremesOf(low, high ?? low, ...view), around = band ? extremesOf(...band, ...view) : { x: [], low: [], high: [] };
    const values = [...found.low, ...found.high, ...around.low, ...around.high, limit, isScore && 0].filter(Number.isFinite);
    let [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
    if (least === most) [least, most] = [-1, 1].map((side) => least + side * (Math.abs(least) / 10 || 1));
    const scale = isScore ? Math.asinh : (value) => value;
    const y = (value) => +(92 - (84 * (scale(value) - scale(least))) / (scale(most) - scale(least))).toFixed(1);
    const point = (series, side) => (place) => `${this.percent(series.x[place])} ${y(series[side][place])}`;
    const both = (place) => [point(found, "low")(place), ...(found.high[place] > found.low[place] ? [point(found, "high")(place)] : [])];
    const [stretches, bands] = [found, around].map((series) => stretchesOf(series, isDivided && this.offsets));
    labels.replaceChildren();
    for (const [value, text] of levelsOf(signal, least, most))
      if (Math.abs(y(value) - 50) < 45) element("span", labels, text).style.top = `${y(value)}%`;
    return [
      { class: "band", d: bands.map((own) => `M${own.map(point(around, "low"))} ${own.reverse().map(point(around, "high"))}z`).join("") },
      { class: "line", d: stretches.map((own) => `M${own.flatMap(both)}`).join("") },
      { class: "dots", d: stretches.filter((own) => own.length === 1).map(([place]) => `M${both(place)[0]}h0`).join("") },
      { class: "limit", d: limit === null ? "" : `M0 ${y(limit)}H100` },
    ];
  }

  drawAxes(pixel) {
    const { start, end } = this.range, ticks = ticksOf(this.data, this.offsets, start, end, pixel);
    for (const { frame } of this.axes) {
      frame.replaceChildren();
      frame.classList.toggle("brief", !ticks.some(([, text]) => text.includes("\n")));
      for (const [row, text] of ticks) element("span", frame, text).style.left = `${this.percent(row + 0.5)}%`;
    }
    if (!this.names) return;
    const places = [[start, null], ...namePlaces(this.offsets, (sequence) => this.sequenceName(sequence), start, end, pixel)];
    this.names.labels.textContent = this.data.noun;
    this.names.frame.replaceChildren();
    places.forEach(([row, sequence], place) => {
      const name = element("span", this.names.frame, sequence === null ? "" : this.sequenceName(sequence));
      name.style.width = `${this.percent(places[place + 1]?.[0] ?? end) - this.percent(row)}%`;
    });
  }

  // A row in words: where it is, then a line for each track and each panel.
  describe(row) {
    const { clock, numbers, tracks, bin } = this.data, sequence = runAt(this.offsets, row);
    const isGap = numbers && row > this.offsets[sequence] && numbers[row] === numbers[row - 1];
    const place = [
      this.offsets.length > 2 && this.sequenceName(sequence),
      clock && `${clock.rough ? "about " : ""}${clock.kind === "exact" ? `${clock.name} ` : ""}${timeText(clock, clock.times[row])}`,
      numbers && (isGap ? "not in the file" : `row ${grouped(numbers[row])}`),
    ];
    const lines = [place.filter(Boolean).join(", ")];
    for (const { title, names, lanes, edges, percent } of tracks) {
      const run = runAt(edges, row);
      lines.push(`${title}: ${lanes[run] ? names[lanes[run] - 1] + (percent ? ` (${percent[run]}% sure)` : "") : "none"}`);
    }
    for (const { signal } of this.panels) {
      const between = (ends, digits) => [...new Set(ends.map((values) => valueText(signal, values[Math.floor(row / bin)], digits)))].join(" to ");
      const band = signal.band ? ` (${signal.bandName} ${between(signal.band, 4)})` : "";
      lines.push(`${signal.name}: ${between([signal.low, signal.high ?? signal.low])}${band}`);
    }
    return lines;
  }

  // The row at a share of the width. Within two pixels, runs too short to point at are preferred, and of those the rarest lane's.
  rowAt(fraction) {
    const { start, end } = this.range, reach = (2 * (end - start)) / this.width, track = this.data.tracks[0];
    let row = Math.min(Math.ceil(end) - 1, Math.floor(start + fraction * (end - start))), rarest = -1;
    if (!track) return row;
    for (let run = runAt(track.edges, row - reach), last = runAt(track.edges, row + reach); run <= last; run++) {
      const rarity = track.commonestFirst.indexOf(track.lanes[run] - 1);
      if (track.lengths[run] < reach && rarity > rarest) [row, rarest] = [track.edges[run], rarity];
    }
    return row;
  }
}

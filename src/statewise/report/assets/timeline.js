// Draws the timeline. Users' names reach the page only as textContent or as canvas text, never as markup.
"use strict";

const INK = "#1f2933", GREY = "#8a949e", BLUE = "#0072B2";
const MARGIN = 110, RIGHT_MARGIN = 12, AXIS_HEIGHT = 26, PANEL_HEIGHT = 96, LANE_HEIGHT = 17; // pixels
const PANELS = 6, MOST_NAMED_LANES = 30, LONGEST_TICK = 15, FEWEST_ROWS = 5, MOST_DIVIDERS = 200, SHADE = 0.3;
const holder = document.getElementById("timeline");
const frameWidth = () => Math.max(1, holder.clientWidth - MARGIN - RIGHT_MARGIN);

function element(tag, text, parent) {
  const made = parent.appendChild(document.createElement(tag));
  made.textContent = text;
  return made;
}

function paled(colour) {
  const channels = [1, 3, 5].map((at) => Math.round(255 - SHADE * (255 - parseInt(colour.slice(at, at + 2), 16))));
  return `rgb(${channels})`;
}

const sourceOf = (...names) => new Bokeh.ColumnDataSource({ data: Object.fromEntries(names.map((name) => [name, []])) });
const fields = (...names) => Object.fromEntries(names.map((name) => [name, { field: name }]));
const shortened = (name) => (name.length > LONGEST_TICK ? name.slice(0, LONGEST_TICK - 1) + "…" : name);

function nameTicks(axis, ticks, names) {
  axis.ticker = new Bokeh.FixedTicker({ ticks });
  axis.formatter = new Bokeh.CustomJSTickFormatter({ args: { places: ticks, names }, code: "return names[places.indexOf(tick)] ?? ''" });
}

class Timeline {
  constructor(data) {
    this.data = data;
    this.offsets = edgesOf(data.lengths);
    this.range = new Bokeh.Range1d({ start: 0, end: data.rows, bounds: [0, data.rows], min_interval: Math.min(FEWEST_ROWS, data.rows) });
    this.shading = sourceOf("left", "right", "colour");
    this.dividers = sourceOf("x");
    this.figures = [];
    this.panels = [];
    const count = Math.min(PANELS, data.signals.length);
    data.tracks.forEach((track, place) => this.addTrack(track, !count && place === data.tracks.length - 1));
    for (let place = 0; place < count; place++) this.addPanel(place, place === count - 1);
    for (const end of ["start", "end"]) this.range.properties[end].change.connect(() => this.redrawSoon());
    new ResizeObserver(() => this.redrawSoon()).observe(holder);
  }

  addFigure(caption, height, y_range, withAxis) {
    const title = element("div", caption, holder), zoom = new Bokeh.BoxZoomTool({ dimensions: "width" });
    title.className = "caption";
    const figure = Bokeh.Plotting.figure({
      height: height + withAxis * AXIS_HEIGHT, sizing_mode: "stretch_width", x_range: this.range, y_range,
      tools: [zoom], toolbar_location: null, outline_line_color: "#d5dadf",
      min_border_left: MARGIN, min_border_right: RIGHT_MARGIN, min_border_top: 2, min_border_bottom: 4,
    });
    figure.grid.visible = false;
    figure.axis.minor_tick_line_color = figure.axis.axis_line_color = null;
    figure.axis.major_tick_line_color = GREY;
    figure.axis.major_tick_in = 0;
    figure.xaxis.visible = withAxis;
    const style = { line_color: INK, line_alpha: 0.5, line_dash: "dotted", level: "overlay" };
    figure.vspan({ field: "x" }, { source: this.dividers, ...style });
    this.figures.push({ figure, place: element("div", "", holder) });
    return { figure, title };
  }

  addTrack(track, withAxis) {
    const count = track.names.length, rows = track.names.map(() => 0), named = count <= MOST_NAMED_LANES;
    track.lanes.forEach((lane, run) => lane && (rows[lane - 1] += track.lengths[run]));
    track.commonestFirst = [...rows.keys()].sort((one, other) => rows[other] - rows[one]);
    track.edges = edgesOf(track.lengths);
    track.source = sourceOf("left", "right", "top", "bottom", "colour");
    const height = 8 + LANE_HEIGHT * Math.min(count, MOST_NAMED_LANES);
    const { figure } = this.addFigure(track.title, height, new Bokeh.Range1d({ start: count - 0.5, end: -0.5 }), withAxis);
    figure.quad({ ...fields("left", "right", "top", "bottom"), fill_color: { field: "colour" }, line_color: null, source: track.source });
    nameTicks(figure.yaxis, named ? [...rows.keys()] : [], track.names.map(shortened));
  }

  addPanel(place, withAxis) {
    const { signals } = this.data, range = new Bokeh.Range1d({ start: 0, end: 1 });
    const height = signals.length > 2 ? PANEL_HEIGHT : 2 * PANEL_HEIGHT;
    const { figure, title } = this.addFigure(signals.length > PANELS ? "" : signals[place].name, height, range, withAxis);
    const panel = { signal: signals[place], figure, range, line: sourceOf("x", "y"), dots: sourceOf("x", "y"), band: sourceOf("x", "y1", "y2") };
    figure.vstrip({ x0: { field: "left" }, x1: { field: "right" }, fill_color: { field: "colour" }, line_color: null, source: this.shading });
    figure.varea({ ...fields("x", "y1", "y2"), fill_color: BLUE, fill_alpha: 0.25, source: panel.band });
    figure.line({ ...fields("x", "y"), line_color: INK, line_width: 1, line_join: "round", source: panel.line });
    figure.scatter({ ...fields("x", "y"), size: 3, fill_color: INK, line_color: null, source: panel.dots });
    this.panels.push(panel);
    this.choose(panel, place);
    if (signals.length <= PANELS) return;
    const menu = element("select", "", title);
    menu.ariaLabel = "Column to show";
    for (const signal of signals) element("option", signal.name, menu);
    menu.selectedIndex = place;
    menu.onchange = () => (this.choose(panel, menu.selectedIndex), this.redraw());
  }

  choose(panel, place) {
    const { levels } = (panel.signal = this.data.signals[place]), axis = panel.figure.yaxis;
    if (levels) return nameTicks(axis, levels.length <= PANELS ? [...levels.keys()] : [], levels.map(shortened));
    axis.ticker = new Bokeh.BasicTicker({ desired_num_ticks: 3 });
    axis.formatter = new Bokeh.BasicTickFormatter();
  }

  async show() {
    this.redraw();
    const charts = new Bokeh.Document();
    for (const { figure } of this.figures) charts.add_root(figure);
    await Bokeh.embed.add_document_standalone(charts, holder, this.figures.map(({ place }) => place));
  }

  redrawSoon() {
    cancelAnimationFrame(this.pending);
    this.pending = requestAnimationFrame(() => this.redraw());
  }

  redraw() {
    const { start, end } = this.range, pixel = (end - start) / frameWidth(), { tracks } = this.data;
    for (const track of tracks) track.source.data = boxesOf(track, start, end, pixel);
    if (tracks.length) {
      const { left, right, colour } = tracks[0].source.data;
      this.shading.data = { left, right, colour: colour.map(paled) };
    }
    const inView = this.offsets.subarray(runAt(this.offsets, start) + 1, runAt(this.offsets, end) + 1);
    const dividers = inView.length <= MOST_DIVIDERS ? [...inView] : [];
    this.dividers.data = { x: dividers };
    for (const panel of this.panels) this.drawSignal(panel, dividers, start, end, pixel);
    nameTicks(this.figures.at(-1).figure.xaxis, ...this.ticks(Math.ceil(start), Math.ceil(end) - 1));
  }

  drawSignal(panel, dividers, start, end, pixel) {
    const { low, high, band, base } = panel.signal, view = [base, this.data.bin, start, end, pixel];
    const found = extremesOf(low, high ?? low, ...view), line = { x: [], y: [] }, dots = { x: [], y: [] };
    const add = (points, x, y) => (points.x.push(x), points.y.push(y));
    const joined = (place) => !Number.isNaN(found.low[place] + found.low[place + 1]) &&
      !dividers.some((row) => found.x[place] < row && row <= found.x[place + 1]);
    found.x.forEach((x, place) => {
      add(line, x, found.low[place]);
      if (found.high[place] > found.low[place]) add(line, x, found.high[place]);
      if (joined(place)) return;
      add(line, x, NaN);
      if (!joined(place - 1)) add(dots, x, found.low[place]);
    });
    const around = band ? extremesOf(...band, ...view) : { x: [], low: [], high: [] };
    const heights = [...line.y, ...around.low, ...around.high].filter(Number.isFinite);
    const [least, most] = heights.length ? [Math.min(...heights), Math.max(...heights)] : [0, 1];
    const padding = 0.08 * (most - least) || 1;
    panel.line.data = line;
    panel.dots.data = dots;
    panel.band.data = { x: around.x, y1: around.low, y2: around.high };
    panel.range.setv({ start: least - padding, end: most + padding });
  }

  // Round times within one sequence; across a few, round times if time runs on, and otherwise the sequences' names.
  ticks(first, last) {
    const { clock } = this.data, wanted = Math.max(2, Math.floor(frameWidth() / 150));
    const [opening, closing] = [first, last].map((row) => runAt(this.offsets, row));
    const at = (row) => (clock ? timeAt(clock, row) : row - this.offsets[runAt(this.offsets, row)]);
    if (this.offsets.subarray(opening + 1, closing + 1).some((row) => at(row) <= at(row - 1))) {
      const places = [], names = [], gap = (last - first) / (2 * wanted);
      for (let sequence = opening; sequence <= closing; sequence++) {
        const middle = (Math.max(first, this.offsets[sequence]) + Math.min(last, this.offsets[sequence + 1])) / 2;
        if (middle < (places.at(-1) ?? first - 0.7 * gap) + gap || middle > last - 0.3 * gap) continue;
        places.push(middle);
        names.push(shortened(this.sequenceName(sequence)));
      }
      return [places, names];
    }
    const timed = clock && clock.kind !== "number";
    const ticker = timed ? new Bokeh.DatetimeTicker() : new Bokeh.BasicTicker();
    const round = at(last) > at(first) ? ticker.get_ticks_no_defaults(at(first), at(last), NaN, wanted).major : [];
    const gap = (last - first) / (1.6 * wanted), rows = [];
    for (const row of round.map((time) => lastAtMost(at, time, first, last)))
      if (row > (rows.at(-1) ?? first - gap / 2) + gap && row < last - gap / 2) rows.push(row);
    const times = rows.map(at);
    return [rows.map((row) => row + 0.5), clock ? tickTexts(clock, times) : times.map((row) => row.toLocaleString("en"))];
  }

  sequenceName(sequence) {
    return this.data.sequences?.[sequence] ?? `sequence ${sequence}`;
  }

  describe(row) {
    const { clock, tracks, bin } = this.data, sequence = runAt(this.offsets, row);
    const moment = clock ? (clock.kind === "number" ? "time " : "") + timeText(clock, timeAt(clock, row)) : `row ${(row - this.offsets[sequence]).toLocaleString("en")}`;
    const lines = [(this.offsets.length > 2 ? `${this.sequenceName(sequence)}, ` : "") + (clock?.rough ? "about " : "") + moment];
    for (const track of tracks) {
      const run = runAt(track.edges, row), rows = track.lengths[run];
      const details = `${rows.toLocaleString("en")} row${rows > 1 ? "s" : ""}${track.percent ? `, ${track.percent[run]}% sure` : ""}`;
      lines.push(`${track.title}: ${track.lanes[run] ? `${track.names[track.lanes[run] - 1]} (${details})` : "none"}`);
    }
    for (const { signal } of this.panels) {
      const between = (...ends) => [...new Set(ends.map((values) => valueText(signal, values[Math.floor(row / bin)])))].join(" to ");
      lines.push(`${signal.name}: ${between(signal.low, signal.high ?? signal.low)}${signal.band ? ` (${between(...signal.band)})` : ""}`);
    }
    return lines;
  }

  // The row under the pointer. Within two pixels, runs too short to point at are preferred, and of those the rarest lane's.
  rowAt(fraction) {
    const { start, end } = this.range, reach = (2 * (end - start)) / frameWidth(), track = this.data.tracks[0];
    let row = Math.min(this.data.rows - 1, Math.floor(start + fraction * (end - start))), rarest = -1;
    if (!track) return row;
    for (let run = runAt(track.edges, row - reach), last = runAt(track.edges, row + reach); run <= last; run++) {
      const rarity = track.commonestFirst.indexOf(track.lanes[run] - 1);
      if (track.lengths[run] < reach && rarity > rarest) [row, rarest] = [track.edges[run], rarity];
    }
    return row;
  }

  move(scale, shift) {
    const { start, end } = this.range, { rows } = this.data;
    const width = Math.min(rows, Math.max(FEWEST_ROWS, (end - start) * scale));
    const first = Math.max(0, Math.min(rows - width, (start + end - width) / 2 + shift * width));
    this.range.setv({ start: first, end: first + width });
  }
}

function followPointer(timeline) {
  const tooltip = document.getElementById("tooltip"), cursor = document.getElementById("cursor");
  holder.onpointerleave = () => (tooltip.hidden = cursor.hidden = true);
  holder.onpointermove = ({ clientX, clientY }) => {
    const x = clientX - holder.getBoundingClientRect().left, fraction = (x - MARGIN) / frameWidth();
    if ((tooltip.hidden = cursor.hidden = fraction < 0 || fraction > 1)) return;
    tooltip.replaceChildren();
    for (const line of timeline.describe(timeline.rowAt(fraction))) element("div", line, tooltip);
    cursor.style.left = `${x}px`;
    tooltip.style.left = "0"; // so that its width is measured with room to spare
    tooltip.style.left = `${Math.max(0, fraction < 0.6 ? clientX + 14 : clientX - 14 - tooltip.offsetWidth)}px`;
    tooltip.style.top = `${Math.min(clientY + 14, innerHeight - tooltip.offsetHeight - 4)}px`;
  };
  holder.append(cursor);
}

(async () => {
  const timeline = new Timeline(await unpack(JSON.parse(document.getElementById("data").textContent)));
  const moves = { earlier: [1, -0.5], later: [1, 0.5], closer: [0.5, 0], further: [2, 0], whole: [Infinity, 0] };
  for (const [id, move] of Object.entries(moves)) document.getElementById(id).onclick = () => timeline.move(...move);
  holder.ondblclick = () => timeline.move(...moves.whole);
  await timeline.show();
  followPointer(timeline);
  holder.timeline = timeline;
})();

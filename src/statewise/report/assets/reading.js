// Reading and moving the timeline by mouse, touch and keyboard.
"use strict";

const LEAST_DRAG = 5, TOOLTIP_GAP = 14; // pixels
const KEY_STEPS = 200; // presses of an arrow that cross the view; with Shift, each moves one row

class Reader {
  constructor(timeline) {
    const { holder } = (this.timeline = timeline);
    this.row = this.dragged = null;
    holder.addEventListener("moved", () => this.hide());
    holder.onpointerdown = (event) => this.press(event);
    holder.onpointermove = (event) => this.point(event);
    holder.onpointerup = (event) => this.release(event);
    holder.onpointercancel = () => this.hide(); // the touch became a scroll
    holder.onpointerleave = (event) => event.pointerType === "mouse" && this.hide();
    holder.ondblclick = () => timeline.move(Infinity, 0);
    holder.onkeydown = (event) => event.target === holder && this.type(event);
    byId("earlier").onclick = () => timeline.move(1, -0.5);
    byId("later").onclick = () => timeline.move(1, 0.5);
    byId("closer").onclick = () => this.zoom(0.5);
    byId("further").onclick = () => this.zoom(2);
    byId("whole").onclick = () => timeline.showSequence(timeline.data.chosen === null ? null : runAt(timeline.offsets, timeline.range.start));
  }

  fraction({ clientX }) {
    return (clientX - byId("overlay").getBoundingClientRect().left) / this.timeline.width;
  }

  // The rows between where the mouse was pressed and where it is.
  draggedSpan(event) {
    const { start, end } = this.timeline.range, ends = [this.dragged, event].map((each) => Math.max(0, Math.min(1, this.fraction(each))));
    return ends.sort((one, other) => one - other).map((fraction) => start + fraction * (end - start));
  }

  press(event) {
    if (event.target.closest("select") || event.button) return;
    this.point(event);
    if (event.pointerType !== "mouse") return;
    this.dragged = event;
    this.timeline.holder.setPointerCapture(event.pointerId);
  }

  point(event) {
    const fraction = this.fraction(event);
    if (this.dragged) this.timeline.outline(this.draggedSpan(event));
    if (fraction < 0 || fraction > 1) this.hide();
    else this.read(this.timeline.rowAt(fraction), event.clientY);
  }

  release(event) {
    if (!this.dragged) return;
    if (Math.abs(event.clientX - this.dragged.clientX) >= LEAST_DRAG) this.timeline.show(...this.draggedSpan(event));
    this.timeline.outline(this.timeline.choice);
    this.dragged = null;
  }

  type(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { start, end } = this.timeline.range, [first, last] = [Math.floor(start), Math.ceil(end) - 1];
    const step = event.shiftKey ? 1 : Math.ceil((end - start) / KEY_STEPS);
    const action = {
      ArrowLeft: () => this.goTo(this.row === null ? last : this.row - step),
      ArrowRight: () => this.goTo(this.row === null ? first : this.row + step),
      Home: () => this.goTo(this.timeline.bounds[0]),
      End: () => this.goTo(this.timeline.bounds[1]),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => byId("whole").click(),
      Escape: () => this.hide(),
    }[event.key];
    if (action) (event.preventDefault(), action());
  }

  goTo(wanted) {
    const { range, bounds } = this.timeline, row = Math.max(bounds[0], Math.min(bounds[1] - 1, wanted));
    if (row + 1 <= range.start || row >= range.end) this.timeline.move(1, 0, row);
    this.read(row);
  }

  zoom(scale) {
    const { row } = this;
    this.timeline.move(scale, 0, row === null ? undefined : row + 0.5);
    if (row !== null) this.read(row);
  }

  hide() {
    this.row = null;
    byId("tooltip").hidden = byId("cursor").hidden = true;
  }

  // Shows a row's values, beside the cursor and above the pointer, where no finger covers them.
  read(row, pointerY = 0) {
    const { timeline } = this, tooltip = byId("tooltip"), box = timeline.holder.getBoundingClientRect();
    const percent = timeline.percent(row + 0.5), x = box.width - timeline.width * (1 - percent / 100);
    this.row = row;
    tooltip.hidden = byId("cursor").hidden = false;
    byId("cursor").style.left = `${percent}%`;
    tooltip.replaceChildren();
    for (const line of timeline.describe(row)) element("div", tooltip, line);
    const left = x < box.width / 2 ? x + TOOLTIP_GAP : x - TOOLTIP_GAP - tooltip.offsetWidth;
    tooltip.style.left = `${Math.max(0, Math.min(box.width - tooltip.offsetWidth, left))}px`;
    tooltip.style.top = `${Math.max(0, -box.top, pointerY - box.top - TOOLTIP_GAP - tooltip.offsetHeight)}px`;
  }
}

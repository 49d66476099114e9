// Starts the page, and lays it out for paper.
"use strict";

(async () => {
  const data = await unpack(JSON.parse(byId("data").textContent)), holder = byId("timeline");
  const timeline = new Timeline(holder, data.timeline);
  new Reader(timeline);
  function choose(...span) {
    timeline.showSpan(...span);
    byId("view").scrollIntoView();
    holder.focus({ preventScroll: true });
  }
  const tables = [...document.querySelectorAll(".table")].map((section, place) => new Table(section, data.tables[place], choose));
  for (const [event, printing] of Object.entries({ beforeprint: true, afterprint: false }))
    addEventListener(event, () => [timeline, ...tables].forEach((part) => Object.assign(part, { printing }).draw()));
  holder.timeline = timeline;
})();

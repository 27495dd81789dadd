// The decision, the score against the cutoff, and the reasons.

import { h, note, tag } from "./dom.js";

export function drawDecision({ accepted, words, reasons, notes }) {
  const lines = reasons.map((one, place) => reason(one, words.reasons[place]));
  return [
    h("h1", { className: accepted ? "accepted" : "rejected" }, words.verdict),
    h("p", { className: "lead" }, words.standing),
    words.gauge && gauge(words),
    reasons.length > 0 && [h("h2", {}, "Principal reasons"), h("ol", { id: "reasons" }, lines)],
    drawNotes(notes),
  ];
}

export function drawNotes(notes) {
  const count = `${notes.length} ${notes.length > 1 ? "notes" : "note"} on this answer`;
  return notes.length > 0 && h("details", {}, h("summary", { "data-key": "notes" }, count), notes.map(note));
}

function reason({ code, is_knock_out }, text) {
  return h("li", {}, text, tag(code), is_knock_out && tag("knock-out", "bad"));
}

/** It repeats the sentence above it, so a screen reader skips it. */
function gauge({ gauge, score, cutoff }) {
  const mark = (className, text) => h("span", { className }, h("b", {}, text));
  const className = `gauge ${gauge.passes ? "accepted" : "rejected"}`;
  const element = h("div", { className, "aria-hidden": true }, mark("score", score), mark("cutoff", cutoff));
  element.style.setProperty("--score", gauge.score);
  element.style.setProperty("--cutoff", gauge.cutoff);
  return element;
}

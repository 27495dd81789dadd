// What this person cannot do, finds hard, or can do only so far. The server says which limits that means.

import { action, byId, errorLine, fill, h, typedNumber } from "./dom.js";

const EFFORTS = { possible: "Possible", hard: "Hard", cannot: "Can't do this" };

export class Marks {
  #marks = new Map(); // by move

  constructor(moves, onChange) {
    Object.assign(this, { moves, onChange });
    byId("limits").onsubmit = (event) => event.preventDefault();
    const mark = (move) => {
      byId("more-marks").open = false;
      this.set(move, "cannot");
    };
    fill(byId("markable"), moves.map((move) => action(move.label, "mark it", () => mark(move))));
    byId("more-marks").hidden = !moves.length;
  }

  clear() {
    this.#marks.clear();
    fill(byId("marks"), []);
  }

  /** Without an effort, the focus goes to the move's bounds. */
  set(move, effort) {
    if (!this.#marks.has(move)) this.#add(move);
    const mark = this.#marks.get(move);
    if (effort || mark.effort.value === "cannot") mark.effort.value = effort ?? "possible";
    this.#changed();
    (effort ? mark.effort : mark.bounds[0].input).focus();
  }

  /** As `options.limits` takes them. */
  get limits() {
    const limits = new Map();
    for (const [move, mark] of this.#marks) {
      const parts = [move[mark.effort.value] ?? {}, ...activeBounds(mark).map((bound) => bound.limits())];
      for (const [name, keys] of parts.flatMap(Object.entries)) limits.set(name, { ...limits.get(name), ...keys });
    }
    return Object.fromEntries(limits);
  }

  /** The marks in words. */
  get summary() {
    return [...this.#marks].flatMap(([move, mark]) => {
      const effort = mark.effort.value === "possible" ? [] : [EFFORTS[mark.effort.value].toLowerCase()];
      const words = [...effort, ...activeBounds(mark).map((bound) => bound.text())];
      return words.length ? [`${move.label}: ${words.join(", ")}`] : [];
    });
  }

  showFailures(failures) {
    for (const [move, mark] of this.#marks) {
      const isOwn = ({ field }) => Object.keys(move.cannot).some((name) => `${field}.`.startsWith(`options.limits.${name}.`));
      mark.error.say(failures.find(isOwn)?.message ?? "");
    }
  }

  #add(move) {
    const efforts = Object.entries(EFFORTS).filter(([key]) => key === "possible" || move[key]);
    const options = efforts.map(([value, text]) => h("option", { value }, text));
    const effort = h("select", { "aria-label": `Effort: ${move.label}`, onchange: () => this.#changed() }, options);
    const changed = () => this.#changed({ isTyping: true });
    const bounds = [
      ...move.bounds.map((bound) => numberBound(move, bound, changed)),
      ...(move.levels ? [levelsBound(move, changed)] : []),
    ];
    const undo = action("Undo", move.label, () => {
      this.#marks.delete(move);
      element.remove();
      byId("advice-title").focus({ preventScroll: true });
      this.#changed();
    });
    const error = errorLine(...bounds.map((bound) => bound.input));
    const parts = [effort, bounds.map((bound) => bound.element), undo, error.element];
    const element = h("li", {}, h("b", {}, move.label), parts);
    byId("marks").append(element);
    this.#marks.set(move, { effort, bounds, error });
  }

  #changed(how) {
    for (const { effort, bounds } of this.#marks.values()) {
      for (const bound of bounds) bound.element.hidden = effort.value === "cannot";
    }
    this.onChange(how);
  }
}

const activeBounds = (mark) => (mark.effort.value === "cannot" ? [] : mark.bounds.filter((bound) => bound.isSet()));

function numberBound(move, { text, unit, subject, key, widest }, oninput) {
  const input = h("input", { "aria-label": `${move.label}: ${text}`, oninput });
  const read = () => typedNumber(input.value);
  // A person's bound may narrow the lender's own, and never widens it.
  function limit() {
    if (typeof read() !== "number") return read();
    return (key === "min" ? Math.max : Math.min)(read(), widest ?? read());
  }
  return {
    input,
    element: h("label", {}, `${text} `, input, unit && ` ${unit}`),
    isSet: () => read() !== null,
    text: () => `${text} ${read()} ${unit ?? ""}`.trim(),
    limits: () => ({ [subject]: { [key]: limit() } }),
  };
}

function levelsBound(move, onchange) {
  const boxes = move.levels.map(() => h("input", { type: "checkbox", checked: true, onchange }));
  const labels = boxes.map((box, place) => h("label", {}, box, ` ${move.levels[place]}`));
  const read = () => move.levels.filter((_, place) => boxes[place].checked);
  return {
    input: boxes[0],
    element: h("span", { className: "levels", role: "group", "aria-label": `${move.label}: within reach` }, labels),
    isSet: () => read().length < boxes.length,
    text: () => (read().length ? `only ${read().join(" or ")}` : "no level"),
    limits: () => (read().length ? { [move.features[0]]: { allowed: read() } } : move.cannot),
  };
}

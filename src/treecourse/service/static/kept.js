// Plans kept side by side. Each says under which marks and tried values it was made.

import { action, byId, fill, h, tag } from "./dom.js";
import { instruction, moveOf, proofTag } from "./plans.js";

export class Kept {
  #kept = [];
  #count = 0;
  #request = null;

  constructor(moves) {
    this.moves = moves;
  }

  clear() {
    this.#kept = [];
    this.#count = 0;
    this.#draw();
  }

  add(plan, conditions) {
    const steps = JSON.stringify(plan.steps);
    const isSame = (one) => one.request === this.#request && JSON.stringify(one.plan.steps) === steps;
    if (!this.#kept.some(isSame)) {
      this.#kept.push({ plan, conditions, request: this.#request, title: `Kept ${++this.#count}` });
    }
    this.#draw();
  }

  /** Tell which request the screen now shows, so that plans for any other are marked. */
  compareWith(request) {
    this.#request = JSON.stringify(request);
    this.#draw();
  }

  #draw() {
    const kept = this.#kept;
    const stepText = (plan, move) => {
      const step = plan.steps.find((one) => moveOf(this.moves, one) === move);
      return step && instruction(move, step);
    };
    const row = (label, content) => {
      const cells = kept.map((one) => h("td", {}, content(one) || "–"));
      return kept.some(content) && h("tr", {}, h("th", { scope: "row" }, label), cells);
    };
    const heading = (one) => {
      const drop = action("Remove", one.title, () => {
        this.#kept = kept.filter((other) => other !== one);
        this.#draw();
      });
      const age = one.request !== this.#request && tag("for earlier input", "open");
      return h("th", { scope: "col" }, one.title, " ", drop, age);
    };
    const rows = [
      this.moves.map((move) => row(move.label, ({ plan }) => stepText(plan, move))),
      row("Outcome", ({ plan }) => plan.words.outcome),
      row("Lasting", ({ plan }) => [plan.words.steadiness, plan.words.survival].filter(Boolean).join(" ")),
      row("Proof", ({ plan }) => proofTag(plan)),
      row("Made with", ({ conditions }) => conditions.join("; ")),
    ];
    const head = h("thead", {}, h("tr", {}, h("td", {}), kept.map(heading)));
    const table = kept.length > 0 && h("table", { className: "prose" }, head, h("tbody", {}, rows));
    fill(byId("kept-table"), table, byId(kept.length ? "kept-title" : "advice-title"));
    byId("kept").hidden = !kept.length;
  }
}

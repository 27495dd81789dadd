// The plans, or what stands in their way.

import { action, h, note, tag } from "./dom.js";
import { drawNotes } from "./decision.js";

export const moveOf = (moves, step) => moves.find((move) => move.features.includes(step.features[0]));
export const instruction = (move, step) => step.text.replace(`${move.label}: `, "");
export const proofTag = (plan) => tag(plan.words.proof, plan.status === "optimal" ? "good" : "open");

function mayHaveFragilePlan({ status, options, why_not }) {
  if (status === "unknown") return Boolean(options.steady || options.survival);
  return why_not && [...why_not.blocking, ...why_not.undecided].some((limit) => limit.key === "steady");
}

/** `jobs` has `mark(move, effort)`, `tryOut(plan)`, `keep(plan)`, `save(place)` and `dropLasting()`. */
export function drawPlans({ plans }, moves, jobs, notes) {
  function card(plan, title, place) {
    const buttons = [
      action("Try it", title, () => jobs.tryOut(plan)),
      action("Keep", title, ({ target }) => {
        jobs.keep(plan);
        target.textContent = "Kept below";
      }),
      ...(place === undefined ? [] : [action("Case file", title, () => jobs.save(place))]),
    ];
    for (const button of buttons) button.classList.add("of-answer");
    const { consequences, outcome, steadiness, survival } = plan.words;
    return h(
      "article",
      { className: "plan", "aria-label": title },
      h("div", { className: "title" }, h("h3", {}, title, " ", proofTag(plan)), h("div", {}, buttons)),
      h("ul", { className: "steps" }, plan.steps.map((one, index) => step(one, plan.words.ranges[index], title))),
      note([outcome, consequences, !plan.options.steady && steadiness, survival].filter(Boolean).join(" ")),
    );
  }

  function step(one, range, title) {
    const move = moveOf(moves, one);
    const button = (text, effort) => action(text, `${move.label}, ${title}`, () => jobs.mark(move, effort));
    const buttons = [
      button("Can't do this", "cannot"),
      move.hard && button("Hard", "hard"),
      (move.bounds.length > 0 || move.levels) && button("Limit"),
    ];
    const text = h("p", {}, instruction(move, one), range && h("small", {}, range));
    return h("li", {}, h("b", {}, move.label), text, h("div", {}, buttons));
  }

  function answer(plan, place) {
    if (plan.steps.length) return card(plan, `Plan ${place + 1}`, place);
    const { finding, best, obstacles } = plan.words;
    const widen = h("button", { onclick: jobs.dropLasting }, "Look for plans that may not last");
    return [
      h("p", { className: place ? "note" : "finding" }, finding),
      !place && mayHaveFragilePlan(plan) && h("p", {}, widen),
      plan.most_durable && card(plan.most_durable, "The most durable plan"),
      best && [h("h3", {}, "What stands in the way"), h("p", {}, best)],
      obstacles.map(({ heading, limits }) => [
        h("p", {}, heading),
        limits.length > 0 && h("ul", {}, limits.map((text) => h("li", {}, text))),
      ]),
    ];
  }

  // Where all were asked to be steady, that is explained once.
  return [plans.map(answer), note(plans[0].options.steady && plans[0].words.steadiness), drawNotes(notes)];
}

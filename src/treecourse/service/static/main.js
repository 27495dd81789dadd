// The officer's screen. Every input leads to `refresh`, which puts the questions anew.

import { showAnswer } from "./answer.js";
import { call, useLabels } from "./api.js";
import { Cases } from "./cases.js";
import { drawDecision } from "./decision.js";
import { byId, enable } from "./dom.js";
import { Kept } from "./kept.js";
import { Marks } from "./marks.js";
import { startNotice } from "./notice.js";
import { drawOffers } from "./offers.js";
import { startPicker } from "./picker.js";
import { drawPlans } from "./plans.js";
import { Question } from "./question.js";
import { Values } from "./values.js";

const model = await new Promise((resolve) => {
  function show({ answer, failure }) {
    byId("model").textContent = failure?.message ?? "";
    if (answer) resolve(answer);
  }
  new Question("model", show, (route) => call(route)).ask({});
});

useLabels(model.columns);
const values = new Values(model.columns, refresh);
const marks = new Marks(model.moves, refresh);
const kept = new Kept(model.moves);
const cases = new Cases();
const notice = startNotice();
const decision = new Question("decision", showDecision);
const plans = new Question("alternatives", showPlans);
const offers = new Question("offers", showOffers);
const questions = [decision, plans, offers];

/** Who is asked about, and under which options; null while an applicant is being typed in. */
function request() {
  const lasting = byId("lasting").checked ? model.lasting : { steady: false, survival: null };
  return values.row && { ...values.row, options: { ...lasting, limits: marks.limits } };
}

function refresh(how) {
  const [row, asked] = [values.row, request()];
  cases.cancel();
  kept.compareWith(asked);
  decision.ask(row, how);
  const ranges = asked?.options.steady ? [] : ["safe_ranges"]; // a steady step says "or more" itself
  plans.ask(row && { ...asked, include: ["words", "why_not", "steady", ...ranges] }, how);
  offers.ask(row && model.offer && { ...row, options: { limits: marks.limits } }, how);
}

function open(id, applicant) {
  for (const question of questions) question.ask(null); // nothing of the last person stays, even greyed
  marks.clear();
  kept.clear();
  notice.addressTo(id);
  byId("name").textContent = id ?? "New applicant";
  byId("welcome").hidden = true;
  byId("desk").hidden = false;
  values.open(applicant);
}

function showDecision({ answer, isWaiting, failure }) {
  showAnswer(byId("decision"), decision, drawDecision, byId("advice-title"));
  values.follow(answer?.applicant);
  byId("glance").className = answer ? (answer.accepted ? "accepted" : "rejected") : "";
  byId("glance").textContent = answer?.words.glance ?? (isWaiting ? "…" : failure ? "No decision" : "");
  showState();
}

function showPlans({ answer }) {
  const jobs = {
    mark: (move, effort) => marks.set(move, effort),
    tryOut: (plan) => {
      const own = Object.entries(plan.changes).filter(([, change]) => change.kind !== "derived");
      tryOut(own.map(([name, change]) => [name, change.after]));
    },
    keep: (plan) => kept.add(plan, [...values.summary, ...marks.summary]),
    save: saveCase,
    dropLasting: () => {
      byId("lasting").checked = false;
      byId("lasting").focus();
      refresh();
    },
  };
  const notes = answer?.notes.filter((note) => !decision.answer?.notes.includes(note));
  showAnswer(byId("plans"), plans, () => drawPlans(answer, model.moves, jobs, notes), byId("advice-title"));
  byId("plans-status").textContent = answer?.plans[0].words.finding ?? "";
  showState();
}

function showOffers() {
  showAnswer(byId("offers"), offers, (answer) => drawOffers(answer, tryOut), byId("advice-title"));
  showState();
}

function showState() {
  const failures = questions.map((question) => question.failure).filter(Boolean);
  values.showFailures(failures);
  marks.showFailures(failures);
  enable(byId("open-notice"), Boolean(decision.answer));
  enable(byId("save-case"), Boolean(plans.answer));
  if (decision.isWaiting) return; // or the layout would jump with each keystroke
  byId("desk").classList.toggle("undecided", Boolean(decision.failure));
  byId("desk").classList.toggle("nothing-to-change", Boolean(decision.answer?.accepted));
}

function tryOut(entries) {
  values.tryOut(entries);
  byId("values-title").focus();
}

function saveCase(place) {
  const parts = ["case", byId("name").textContent, values.row.changes && "tried", place && `plan ${place + 1}`];
  cases.save({ ...request(), plan: place }, plans.answer.plans[place], parts.filter(Boolean).join(" "));
}

byId("model").textContent = `${model.description} · ${model.fingerprints.model.slice(0, 12)}`;
byId("offering").hidden = !model.offer;
byId("welcome").hidden = false;
byId("lasting").onchange = () => refresh();
byId("to-values").onclick = () => byId("values-title").focus();
byId("open-notice").onclick = () => notice.open(request());
byId("save-case").onclick = () => saveCase(0);
startPicker(model, { onPick: ({ id, applicant }) => open(id, applicant), onTypeIn: () => open() });
if (!model.applicants) open();

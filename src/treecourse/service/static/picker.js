// The loaded table: search and paging.

import { action, byId, enable, fill, h } from "./dom.js";
import { Question } from "./question.js";

const PAGE = 6;

export function startPicker(model, { onPick, onTypeIn }) {
  let pickedId = null;
  let picksFirst = false; // Enter came before the list did
  const page = new Question("applicants", show);

  function show({ answer, isWaiting, failure }) {
    byId("applicants").setAttribute("aria-busy", isWaiting);
    enable(byId("earlier"), answer?.offset > 0);
    enable(byId("later"), answer && answer.offset + PAGE < answer.total);
    if (isWaiting) return;
    fill(byId("applicants"), answer?.applicants.map(entry), byId("search"));
    byId("found").textContent = failure ? failure.message : span(answer);
    const listed = picksFirst && answer ? answer.applicants : [];
    if (listed.length) pick(listed.find((one) => one.id === page.request.search) ?? listed[0]);
    picksFirst = false;
  }

  function entry(one) {
    const verdict = { true: "accepted", false: "rejected", null: "unreadable" }[one.accepted];
    const button = action(one.id, verdict, () => pick(one));
    button.className = verdict;
    button.title = `${one.id}: ${verdict}`;
    button.setAttribute("aria-current", one.id === pickedId);
    return h("li", {}, button);
  }

  function highlight(id) {
    pickedId = id;
    for (const button of byId("applicants").querySelectorAll("button")) {
      button.setAttribute("aria-current", button.textContent === id);
    }
  }

  function pick(one) {
    highlight(one.id);
    onPick(one);
  }

  const turnTo = (offset, how) => page.ask({ search: byId("search").value.trim(), offset, count: PAGE }, how);
  byId("earlier").onclick = () => turnTo(page.answer.offset - PAGE);
  byId("later").onclick = () => turnTo(page.answer.offset + PAGE);
  byId("search").oninput = () => {
    picksFirst = false;
    turnTo(0, { isTyping: true });
  };
  byId("finder").onsubmit = (event) => {
    event.preventDefault();
    picksFirst = true;
    show(page);
  };
  byId("type-in").onclick = () => {
    highlight(null);
    onTypeIn();
  };

  byId("picker").hidden = false;
  byId("finder").hidden = !model.applicants;
  if (model.applicants) turnTo(0);
}

function span({ offset, applicants, total }) {
  const [first, last, all] = [offset + 1, offset + applicants.length, total].map((n) => n.toLocaleString("en"));
  return total ? `${first}–${last} of ${all}` : "No id matches";
}

// The part of the page that shows one question's answer.

import { enable, fill, h } from "./dom.js";

/** An old answer is greyed until `draw` replaces it. Buttons of class "of-answer" stop working meanwhile. */
export function showAnswer(element, question, draw, fallbackFocus) {
  element.setAttribute("aria-busy", question.isWaiting);
  if (question.isWaiting) {
    for (const button of element.querySelectorAll(".of-answer")) enable(button, false);
    return;
  }
  const { answer, failure } = question;
  const content = failure ? h("p", { className: "failure" }, `No answer. ${failure.message}`) : answer && draw(answer);
  fill(element, content, fallbackFocus);
}

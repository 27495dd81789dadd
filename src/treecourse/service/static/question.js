// The one rule against stale answers: only the reply to the latest request is ever passed on.

import { Failure, call } from "./api.js";
import { byId } from "./dom.js";

const PAUSE_MS = 120; // for the next keystroke
const retries = new Map(); // by whatever met with trouble

/** Show a failure that belongs to no field, with a button that calls `retry`. */
export function showTrouble(owner, failure, retry) {
  retries.set(owner, retry);
  byId("trouble").hidden = false;
  byId("trouble-text").textContent = failure.message;
}

export function clearTrouble(owner) {
  retries.delete(owner);
  byId("trouble").hidden = !retries.size;
}

byId("retry").onclick = () => {
  for (const retry of [...retries.values()]) retry();
  document.querySelector("#desk:not([hidden]) #to-values")?.focus({ preventScroll: true });
};

export class Question {
  request = null;
  answer = null; // to `request`, and never to an earlier one
  failure = null;
  #controller = new AbortController();

  /** `onChange` is called with this question as soon as the request changes, and again with the reply. */
  constructor(route, onChange, send = call) {
    Object.assign(this, { route, onChange, send });
  }

  get isWaiting() {
    return Boolean(this.request) && !this.answer && !this.failure;
  }

  /** A request of null withdraws the question. */
  ask(request, { isTyping = false } = {}) {
    if (!this.failure && JSON.stringify(request) === JSON.stringify(this.request)) return;
    this.#controller.abort(); // which also stops the server's search
    const { signal } = (this.#controller = new AbortController());
    Object.assign(this, { request, answer: null, failure: null });
    clearTrouble(this);
    this.onChange(this);
    if (request) setTimeout(() => signal.aborted || this.#settle(signal), isTyping ? PAUSE_MS : 0);
  }

  async #settle(signal) {
    const outcome = await this.send(this.route, this.request, signal).then(
      (answer) => ({ answer }),
      (error) => ({ failure: error instanceof Failure ? error : new Failure("The answer could not be read.") }),
    );
    if (signal.aborted) return;
    Object.assign(this, outcome);
    if (this.failure?.isPassing) showTrouble(this, this.failure, () => this.ask(this.request));
    this.onChange(this);
  }
}

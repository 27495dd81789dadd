// Downloading the case file of an answer on the screen.

import { Failure, callForText } from "./api.js";
import { byId, h } from "./dom.js";
import { Question, clearTrouble, showTrouble } from "./question.js";

export class Cases {
  #download = new Question("case", (question) => this.#show(question), callForText);
  #wanted = null;

  save(request, plan, name) {
    this.cancel();
    this.#wanted = { plan, name, again: () => this.save(request, plan, name) };
    this.#download.ask({ ...request, proof: true });
  }

  /** A file that is still on its way would be for older input. */
  cancel() {
    clearTrouble(this);
    byId("case-notes").textContent = "";
    this.#download.ask(null);
  }

  #show({ answer, failure, isWaiting }) {
    byId("save-case").textContent = isWaiting ? "Writing the case…" : "Download the case";
    if (failure && !failure.isPassing) showTrouble(this, failure, this.#wanted.again);
    if (!answer) return;
    // The server searches again, and one that runs out of time can end elsewhere.
    if (gist(JSON.parse(answer.text).plan) !== gist(this.#wanted.plan)) {
      const message = "No case was saved: the search was run again for it, and did not end with the answer shown.";
      return showTrouble(this, new Failure(message), this.#wanted.again);
    }
    // The bytes go as they came, since the file's digest covers them.
    const href = URL.createObjectURL(new Blob([answer.text], { type: "application/json" }));
    h("a", { href, download: `${this.#wanted.name}.json` }).click();
    URL.revokeObjectURL(href);
    const notes = JSON.parse(answer.headers.get("Treecourse-Notes")) ?? [];
    byId("case-notes").textContent = notes.length ? `The case was saved. ${notes.join(" ")}` : "";
  }
}

function gist({ status, changes }) {
  return JSON.stringify([status, Object.entries(changes).map(([name, { after }]) => [name, after]).sort()]);
}

// The notice. The lender's flags come first, and only the applicant's page is printed.

import { showAnswer } from "./answer.js";
import { byId, enable, fill, h } from "./dom.js";
import { Question } from "./question.js";

const TRIED = "This notice is for the tried values, and not for the application as it was made.";

export function startNotice() {
  const [dialog, form] = [byId("notice"), byId("notice-fields")];
  const notice = new Question("notice", show);
  let about = null;

  function show({ answer }) {
    showAnswer(byId("flags"), notice, drawFlags, byId("close-notice"));
    const frame = { title: "The notice", sandbox: "allow-same-origin allow-modals", srcdoc: answer?.html };
    fill(byId("sheet"), answer && h("iframe", { ...frame, onload: loaded }));
    enable(byId("print"), false);
  }

  function loaded({ target }) {
    target.classList.add("loaded");
    allowPrinting();
  }

  function allowPrinting() {
    enable(byId("print"), Boolean(byId("sheet").querySelector(".loaded")) && byId("release")?.checked !== false);
  }

  function drawFlags({ lender }) {
    const flags = [...(about.changes ? [{ text: TRIED, holds: true }] : []), ...lender.flags];
    const release = h("input", { id: "release", type: "checkbox", onchange: allowPrinting });
    const isHeld = flags.some((flag) => flag.holds);
    const heading = isHeld ? "Held: for you to read before sending" : "For you, before sending";
    return h(
      "div",
      { className: isHeld ? "callout held" : "callout" },
      h("h3", {}, flags.length ? heading : "No flags"),
      flags.length > 0 && h("ul", {}, flags.map((flag) => h("li", {}, flag.text))),
      isHeld && h("label", {}, release, " Print it all the same"),
    );
  }

  function ask(how) {
    const { style, ...fields } = Object.fromEntries(new FormData(form));
    const filled = Object.entries(fields).filter(([, text]) => text.trim());
    notice.ask({ ...about, style, fields: Object.fromEntries(filled) }, how);
  }

  form.oninput = () => ask({ isTyping: true });
  byId("print").onclick = () => byId("sheet").firstChild.contentWindow.print();
  byId("close-notice").onclick = () => dialog.close();
  dialog.onclose = () => dialog.open || notice.ask(null);

  return {
    /** The lender's own fields stay from one applicant to the next. */
    addressTo(id) {
      form.elements.name.value = "";
      form.elements.reference.value = id ?? "";
      form.elements.date.value = new Date().toLocaleDateString("sv"); // which is year-month-day
    },
    open(request) {
      notice.ask(null);
      about = request;
      dialog.showModal();
      ask();
    },
  };
}

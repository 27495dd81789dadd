// The applicant's values: typed in at first, or those on file with others tried over them.

import { action, byId, errorLine, fill, h, note } from "./dom.js";
import { controlFor, valueText } from "./fields.js";

export class Values {
  #applicant = {};
  #tried = new Map();
  #isTyped = false;
  #isDraft = false; // still being typed in, with nothing asked yet
  #isDecided = false; // until then, a typed applicant's values are corrected and not tried
  #unreadable = new Set(); // names of the applicant's own values that the server refused
  #fields;

  constructor(columns, onChange) {
    this.onChange = onChange;
    this.#fields = columns.map((column, place) => this.#field(column, `field-${place}`));
    fill(byId("fields"), this.#fields.map((field) => field.element));
    byId("reset").onclick = () => {
      this.tryOut([], { afresh: true });
      byId("values-title").focus();
    };
    byId("values").onsubmit = (event) => {
      event.preventDefault();
      if (!this.#isTyped || !(this.#isDraft || this.#tried.size)) return;
      if (document.activeElement === byId("decide")) byId("values-title").focus({ preventScroll: true });
      this.#applicant = { ...this.#applicant, ...Object.fromEntries(this.#tried) };
      this.#isDraft = false;
      this.tryOut([], { afresh: true });
    };
  }

  /** Without an applicant, a blank form. */
  open(applicant) {
    this.#isTyped = this.#isDraft = !applicant;
    this.#isDecided = false;
    this.#unreadable.clear();
    const typed = this.#fields.filter((field) => field.read);
    this.#applicant = applicant ?? Object.fromEntries(typed.map((field) => [field.column.name, null]));
    this.tryOut([], { afresh: true });
    if (!applicant) typed[0].input.focus();
  }

  /** The part of a request that says who is asked about; null for a draft. */
  get row() {
    if (this.#isDraft) return null;
    const mended = [...this.#tried].filter(([name]) => this.#unreadable.has(name));
    const applicant = { ...this.#applicant, ...Object.fromEntries(mended) };
    return this.#tried.size ? { applicant, changes: Object.fromEntries(this.#tried) } : { applicant };
  }

  /** The tried values in words. */
  get summary() {
    const tried = this.#fields.filter(({ column }) => this.#tried.has(column.name));
    return tried.map(({ column }) => `${column.label} ${valueText(this.#tried.get(column.name))}`);
  }

  tryOut(entries, { afresh = false } = {}) {
    if (afresh) this.#tried.clear();
    for (const [name, value] of entries) this.#set(name, value);
    for (const { column, read, write } of this.#fields) {
      if (read) write(this.#tried.has(column.name) ? this.#tried.get(column.name) : this.#applicant[column.name]);
    }
    this.#changed();
  }

  /** Show what the server worked out: derived values, and the other dummies of a group. */
  follow(row) {
    this.#isDecided ||= Boolean(row);
    for (const { column, read, write } of this.#fields) {
      const isOtherDummy = row && column.group && !this.#tried.has(column.name);
      if (!read || isOtherDummy) write(row?.[column.name]);
    }
  }

  showFailures(failures) {
    for (const { column, error } of this.#fields) {
      const names = [`applicant.${column.name}`, `changes.${column.name}`];
      const own = failures.find((failure) => names.includes(failure.field));
      if (own?.field === names[0]) this.#unreadable.add(column.name);
      error.say(own?.message ?? "");
    }
  }

  #set(name, value) {
    if (this.#isTyped && !this.#isDecided) this.#applicant = { ...this.#applicant, [name]: value };
    if (value === (this.#applicant[name] ?? null)) this.#tried.delete(name);
    else this.#tried.set(name, value);
  }

  #field(column, id) {
    const control = controlFor(column, () => {
      const group = this.#fields.filter((other) => column.group && other.column.group === column.group);
      for (const other of group) this.#tried.delete(other.column.name);
      this.#set(column.name, control.read());
      this.#changed({ isTyping: true });
    });
    control.input.id = id;
    const error = errorLine(control.input);
    const was = h("p", { className: "was" });
    const label = h("label", { htmlFor: id }, column.label, column.unit && h("small", {}, ` (${column.unit})`));
    const codes = column.special.length > 0 && note(`Special codes: ${column.special.join(", ")}`);
    const element = h("div", { className: "field" }, label, control.input, control.slider, codes, was, error.element);
    return { ...control, column, element, error, was };
  }

  #changed(how) {
    const isTrying = this.#tried.size > 0;
    for (const { column, element, input, was } of this.#fields) {
      const isTried = this.#tried.has(column.name);
      const own = this.#applicant[column.name] ?? null;
      const reset = () => {
        input.focus();
        this.tryOut([[column.name, own]]);
      };
      element.classList.toggle("tried", isTried);
      fill(was, isTried && [`was ${valueText(own)}`, action("Reset", column.label, reset)]);
    }
    byId("desk").classList.toggle("draft", this.#isDraft);
    byId("values-title").textContent = this.#isDraft ? "New applicant" : "Try other values";
    byId("reset").hidden = byId("trying").hidden = !isTrying;
    byId("decide").hidden = !(this.#isDraft || (this.#isTyped && isTrying));
    byId("decide").textContent = this.#isDraft ? "Decide" : "Make these the applicant's own";
    this.onChange(how);
  }
}

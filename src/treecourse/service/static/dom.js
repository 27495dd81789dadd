// Elements are built, never parsed, so labels and values stay text.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `properties` are the element's own, or attributes if they have a hyphen. Empty children are skipped. */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...present(children));
  return element;
}

/** Replace the children. The focus passes to the one with the same `data-key`, or else to `fallback`. */
export function fill(parent, children, fallback) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(...present([children]));
  if (!focused || focused.isConnected) return;
  const keyed = [...parent.querySelectorAll("[data-key]")];
  (keyed.find((one) => one.dataset.key === focused.dataset.key) ?? fallback)?.focus({ preventScroll: true });
}

/** A button whose name tells a screen reader which `subject` it is about. */
export function action(text, subject, onclick) {
  const name = `${text}: ${subject}`;
  return h("button", { type: "button", className: "quiet", "aria-label": name, "data-key": name, onclick }, text);
}

/** `disabled` would drop the keyboard's focus. */
export const enable = (button, isEnabled) => button.setAttribute("aria-disabled", !isEnabled);

document.addEventListener(
  "click",
  (event) => event.target.closest("[aria-disabled=true]") && event.stopPropagation(),
  { capture: true },
);

export const tag = (text, kind = "plain") => text && h("span", { className: `tag ${kind}` }, text);
export const note = (text) => text && h("p", { className: "note" }, text);

let errorCount = 0;

/** The place for a message about some inputs, which `say` fills or empties. */
export function errorLine(...inputs) {
  const element = h("p", { id: `error-${++errorCount}`, className: "error", role: "alert" });
  for (const input of inputs) input.setAttribute("aria-describedby", element.id);
  function say(message) {
    element.textContent = message;
    for (const input of inputs) input.setAttribute("aria-invalid", Boolean(message));
  }
  return { element, say };
}

/** Null for a blank. What is no plain number goes as it was typed, for the server to judge. */
export function typedNumber(text) {
  const trimmed = text.trim();
  const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(trimmed) && Number.isFinite(Number(trimmed));
  return isNumber ? Number(trimmed) : trimmed || null;
}

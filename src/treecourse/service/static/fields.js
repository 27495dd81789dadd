// One column's control. Each has `input`, `read()` and `write(value)`, and may have a `slider`.

import { h, typedNumber } from "./dom.js";

export function controlFor(column, onInput) {
  if (column.how === "derived" && !column.required) return computed();
  return column.levels ? choice(column, onInput) : entry(column, onInput);
}

export const valueText = (value) => (value == null ? "missing" : String(value));

function computed() {
  const input = h("input", { readOnly: true, tabIndex: -1 });
  const rounded = (value) => (typeof value === "number" && value % 1 ? Number(value.toPrecision(4)) : value);
  return { input, write: (value) => (input.value = value === undefined ? "" : valueText(rounded(value))) };
}

function choice(column, onInput) {
  const input = h("select", { onchange: onInput });
  let options = [];
  function write(value = null) {
    // The person's own level may be one that the model has never seen.
    options = [...new Set([null, ...column.levels, value])];
    input.replaceChildren(...options.map((one) => h("option", { selected: one === value }, valueText(one))));
  }
  return { input, write, read: () => options[input.selectedIndex] };
}

function entry(column, onInput) {
  const input = h("input", { placeholder: "missing", spellcheck: false, oninput: onInput });
  if (column.kind !== "number") {
    return { input, write: (value) => (input.value = value ?? ""), read: () => input.value || null };
  }
  const read = () => typedNumber(input.value);
  const step = column.step ?? 1;
  let slider = null;
  function write(value) {
    input.value = value ?? "";
    placeSlider();
  }
  function placeSlider() {
    if (!slider) return;
    slider.value = read();
    slider.classList.toggle("off", typeof read() !== "number" || column.special.includes(read()));
  }
  function move(value) {
    write(Number(value.toPrecision(14))); // or 0.1 + 0.2 would show its last bit
    onInput();
  }
  input.onkeydown = (event) => {
    const way = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!way || typeof read() !== "number") return;
    event.preventDefault();
    move(read() + way * step * (event.shiftKey ? 10 : 1));
  };
  if (column.changeable && column.range?.every(Number.isFinite)) {
    // For a pointer. The arrow keys do the same in the field itself.
    const [min, max] = [Math.floor(column.range[0] / step) * step, column.range[1]];
    slider = h("input", { type: "range", min, max, step, tabIndex: -1, "aria-hidden": true });
    slider.oninput = () => move(slider.valueAsNumber);
    input.addEventListener("input", placeSlider);
  }
  return { input, slider, write, read };
}

// The largest accepted amount for each term.

import { action, h } from "./dom.js";

export function drawOffers({ amount, by, offers }, tryOut) {
  const largest = Math.max(...offers.map((offer) => offer.amount));
  function line(offer) {
    const bar = h("span", { className: "bar" });
    bar.style.setProperty("--share", largest > 0 ? Math.max(offer.amount, 0) / largest : 0);
    const values = [[amount, offer.amount], ...(by ? [[by, offer.term]] : [])];
    const button = offer.amount !== null && action("Try it", offer.text, () => tryOut(values));
    if (button) button.classList.add("of-answer");
    return h("li", {}, h("span", {}, offer.text), button && [offers.length > 1 && bar, button]);
  }
  return h("ul", { className: "offers" }, offers.map(line));
}

// @ts-check
// A button that copies an element's text, and says whether it did.

import { h } from "./dom.js";
import { t } from "./language.js";

const CONFIRM_MS = 2000;

let outcome = { id: "", label: "", until: 0 };

/**
 * @param {string} id of the element whose text is copied
 * @returns {Element}
 */
export function copyButton(id) {
  const label = outcome.id === id && performance.now() < outcome.until ? outcome.label : t("Copy");
  return h("button", { type: "button", class: "button", "data-copy": id, "aria-live": "polite" }, label);
}

/**
 * @param {HTMLElement} element
 * @returns {void}
 */
export function copyText(element) {
  getSelection()?.selectAllChildren(element);
  // The newer clipboard API is missing on a plain-HTTP page off loopback.
  const label = document.execCommand("copy") ? t("Copied") : t("Selected: copy it by hand");
  outcome = { id: element.id, label, until: performance.now() + CONFIRM_MS };
}

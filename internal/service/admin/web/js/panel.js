// @ts-check
// The dialog over the page, which holds a key's explanation or the form of an action. It stays live while it is open.

import { byId, h, patch } from "./dom.js";
import { t } from "./language.js";

const dialog = /** @type {HTMLDialogElement} */ (byId("panel"));

/** @type {{panel: Panel, shown: boolean} | null} */
let current = null;
let leaving = false; // closePanel has gone back, and the browser has yet to say so
let pressedOutside = false;

/** @param {Panel} panel */
export function openPanel(panel) {
  current = { panel, shown: false };
  enterHistory();
  refreshPanel();
}

// The panel has an entry of its own, so that Back closes it. The entry holds no key, since browsers store their history.
function enterHistory() {
  if (!leaving && !history.state?.panel) history.pushState({ panel: true }, "");
}

function hide() {
  current = null;
  dialog.close();
  dialog.replaceChildren();
}

export function closePanel() {
  if (current && !leaving && history.state?.panel) {
    leaving = true;
    history.back();
  }
  hide();
}

addEventListener("popstate", () => {
  if (!leaving) return hide();
  leaving = false;
  if (current) enterHistory(); // another was opened meanwhile
});

// Escape closes the dialog by itself. The event can come after the next panel has been opened.
dialog.addEventListener("close", () => current?.shown && !dialog.open && closePanel());

// Neither the second half of the double click that opened the panel closes it, nor a drag that ends outside it.
dialog.addEventListener("pointerdown", ({ target }) => (pressedOutside = target === dialog));
dialog.addEventListener("click", ({ target, detail: clicks }) => {
  const onCross = target instanceof Element && target.closest("[data-close]");
  if (clicks <= 1 && ((target === dialog && pressedOutside) || onCross)) closePanel();
});

export async function refreshPanel() {
  const asked = current;
  const dismissed = () => asked !== current || (asked?.shown && !dialog.open);
  if (!asked || dismissed()) return;
  const { panel } = asked;
  await panel.load?.();
  if (dismissed()) return;
  if (!asked.shown) dialog.replaceChildren(); // so that no field keeps what was typed into another panel
  const cross = h("button", { type: "button", class: "icon", "data-close": "true", "aria-label": t("Close") }, "×");
  patch(dialog, h("header", null, h("h2", null, panel.title()), cross), panel.content());
  dialog.ariaLabel = panel.label;
  if (!dialog.open) dialog.showModal();
  asked.shown = true;
}

/** @param {[label: string, value: Child][]} rows of which those without a value are left out */
export function details(rows) {
  return h("dl", null, rows.filter(([, value]) => value).map(([label, value]) => [h("dt", null, label), h("dd", null, value)]));
}

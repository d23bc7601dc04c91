// @ts-check
// Chooses the view, refreshes it each second, and routes clicks.

import { copyText } from "./copy.js";
import { byId, patch } from "./dom.js";
import { explain } from "./explain.js";
import { labelFrame, renderFrame } from "./frame.js";
import { switchLanguage } from "./language.js";
import { confirmOrder, editOrder, openOrder, previewOrder } from "./order.js";
import { closePanel, refreshPanel } from "./panel.js";
import { signInForm, signInFromLink, submitSignIn } from "./signin.js";
import { expire, forget, isLockedOut, loaded, refresh, setScope, state } from "./store.js";
import { toggleTheme } from "./theme.js";
import actions, { undo } from "./views/actions.js";
import bigKeys from "./views/bigkeys.js";
import clients from "./views/clients.js";
import expiries from "./views/expiries.js";
import families from "./views/families.js";
import fleet from "./views/fleet.js";
import hotKeys from "./views/hotkeys.js";
import overview from "./views/overview.js";
import redis from "./views/redis.js";
import rules from "./views/rules.js";

const REFRESH_MS = 1000;
const SILENT_MS = 1500; // without an answer, after which the page no longer calls itself live

/** @type {View[]} */
const views = [overview, hotKeys, bigKeys, families, clients, actions, rules, redis, expiries, fleet];

const currentView = () => views.find((view) => `#${view.id}` === location.hash) ?? views[0];

function render() {
  const view = currentView();
  const data = loaded(view.needs);
  const main = byId("view");
  renderFrame(views, view);
  if (isLockedOut()) {
    closePanel();
    const isNew = main.dataset.view !== "signin";
    if (isNew) main.replaceChildren();
    patch(main, signInForm(state.failure?.reason ?? ""));
    main.dataset.view = "signin";
    if (isNew) byId("password").focus();
    return;
  }
  if (main.dataset.view !== view.id) main.replaceChildren();
  if (!data) return main.removeAttribute("data-view");
  patch(main, view.render(data));
  main.dataset.view = view.id;
}

async function update() {
  const before = state.overview;
  const silence = setTimeout(() => {
    if (state.overview !== before) return;
    state.failure ??= new Error("no answer yet");
    render();
  }, SILENT_MS);
  await Promise.all([refresh(currentView().needs), refreshPanel()]);
  clearTimeout(silence);
  render();
}

async function keepUpdating() {
  const started = performance.now();
  try {
    if (!document.hidden) await update();
  } finally {
    setTimeout(keepUpdating, REFRESH_MS - (performance.now() - started));
  }
}

/** @param {Promise<void>} change to the actions in force */
async function showActionsAfter(change) {
  await change;
  expire("actions");
  expire("actions/ended");
  await update();
}

/** @type {Record<string, () => void>} By a button's id. */
const BUTTONS = {
  theme: toggleTheme,
  language: switchLanguage,
  confirm: () => showActionsAfter(confirmOrder()),
  signout() {
    forget();
    update();
  },
};

/** @type {Record<string, (value: string, button: HTMLElement) => void>} By the name of a button's data attribute. */
const DATA_BUTTONS = {
  key: (key, button) => explain(key, button.dataset.db),
  order: (order) => openOrder(JSON.parse(order)),
  verb: (verb) => editOrder("do", verb),
  undo: (id) => showActionsAfter(undo(id)),
  copy(id) {
    copyText(byId(id));
    render();
  },
  window(seconds) {
    state.windowSeconds = Number(seconds);
    render();
  },
  scope(scope) {
    setScope(scope);
    update();
  },
};

document.addEventListener("click", ({ target, detail: clicks }) => {
  const button = target instanceof Element && target.closest("button");
  if (!button || (clicks > 1 && button.dataset.undo)) return; // the first click may have brought another row here
  BUTTONS[button.id]?.();
  for (const [name, value = ""] of Object.entries(button.dataset)) DATA_BUTTONS[name]?.(value, button);
});

document.addEventListener("input", ({ target }) => {
  const field = /** @type {HTMLInputElement} */ (target);
  if (field.closest("#order")) editOrder(field.name, field.value);
});

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.id === "order") return previewOrder();
  if (form.id !== "signin") return explain(String(new FormData(form).get("key")));
  await submitSignIn(form);
  await update();
});

document.addEventListener("visibilitychange", () => document.hidden || signInFromLink().then(update));

addEventListener("hashchange", async () => {
  await signInFromLink();
  render();
  update();
});

labelFrame();
render();
signInFromLink().then(keepUpdating);

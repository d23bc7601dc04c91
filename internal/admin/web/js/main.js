// Chooses the view, refreshes it each second, and routes clicks.

import { copyText } from "./copy.js";
import { patch } from "./dom.js";
import { closeExplanation, explain, refreshExplanation } from "./explain.js";
import { renderFrame } from "./frame.js";
import { signInForm, submitSignIn } from "./signin.js";
import { forget, isLockedOut, loaded, refresh, state } from "./store.js";
import { toggleTheme } from "./theme.js";
import bigKeys from "./views/bigkeys.js";
import expiries from "./views/expiries.js";
import families from "./views/families.js";
import hotKeys from "./views/hotkeys.js";
import overview from "./views/overview.js";
import redis from "./views/redis.js";
import rules from "./views/rules.js";

const REFRESH_MS = 1000;
const SILENT_MS = 1500; // without an answer, after which the page no longer calls itself live
const views = [overview, hotKeys, bigKeys, families, rules, redis, expiries];

const currentView = () => views.find((view) => `#${view.id}` === location.hash) ?? overview;

function render() {
  const view = currentView();
  const data = loaded(view.needs);
  const main = document.getElementById("view");
  renderFrame(views, view, state);
  if (isLockedOut()) {
    closeExplanation();
    const isNew = main.dataset.view !== "signin";
    if (isNew) main.replaceChildren();
    patch(main, signInForm(state.failure.reason));
    main.dataset.view = "signin";
    if (isNew) main.querySelector("[name=password]").focus();
    return;
  }
  if (main.dataset.view !== view.id) main.replaceChildren();
  if (!data) return main.removeAttribute("data-view");
  patch(main, view.render({ ...state, ...data }));
  main.dataset.view = view.id;
}

async function update() {
  const before = state.overview;
  const silence = setTimeout(() => {
    if (state.overview !== before) return;
    state.failure ??= new Error("no answer yet");
    render();
  }, SILENT_MS);
  await Promise.all([refresh(currentView().needs), refreshExplanation()]);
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

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  const { key, db, window: seconds, copy } = button.dataset;
  if (button.id === "theme") toggleTheme();
  if (button.id === "signout") {
    forget();
    update();
  }
  if (key !== undefined) explain(key, db);
  if (copy) {
    copyText(document.getElementById(copy));
    render();
  }
  if (seconds) {
    state.windowSeconds = Number(seconds);
    render();
  }
});

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (event.target.id !== "signin") return explain(event.target.elements.key.value);
  await submitSignIn(event.target);
  await update();
});

document.addEventListener("visibilitychange", () => document.hidden || update());

addEventListener("hashchange", () => {
  render();
  update();
});

render();
keepUpdating();

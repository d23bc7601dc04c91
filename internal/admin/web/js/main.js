// Chooses the view, refreshes it each second, and routes clicks.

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
  await Promise.all([refresh(currentView().needs), refreshExplanation()]);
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
  if (target.id === "explain" || button?.dataset.close) return closeExplanation();
  if (!button) return;
  const { key, db, window: seconds, select } = button.dataset;
  if (button.id === "theme") toggleTheme();
  if (button.id === "signout") {
    forget();
    update();
  }
  if (key !== undefined) explain(key, db);
  if (select) {
    // The clipboard API is missing on a plain-HTTP page off loopback; the selection is then ready to copy by hand.
    getSelection().selectAllChildren(document.getElementById(select));
    navigator.clipboard?.writeText(document.getElementById(select).textContent);
  }
  if (seconds) {
    state.windowSeconds = Number(seconds);
    render();
  }
});

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (event.target.id !== "signin") return explain(event.target.elements.key.value, 0);
  await submitSignIn(event.target);
  await update();
});

addEventListener("hashchange", () => {
  render();
  update();
  document.querySelector("#tabs [aria-current]").scrollIntoView({ block: "nearest", inline: "center" });
});

render();
keepUpdating();

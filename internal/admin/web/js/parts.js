// Small pieces that several views use.

import { h } from "./dom.js";
import { DASH, percent } from "./format.js";

export const code = (text) => h("code", null, text);
export const small = (...text) => h("small", null, text);
export const muted = (...text) => h("span", { class: "muted" }, text);
export const pill = (tone, text) => h("span", { class: `pill ${tone}` }, text);
export const note = (...text) => h("p", { class: "note" }, text);
export const body = (...children) => h("div", { class: "body" }, children);
export const empty = (title, ...text) => h("p", { class: "empty" }, h("b", null, title), text);
export const figure = (value, unit) => h("p", { class: "figure" }, value, unit && h("span", null, unit));

export function heading(title, text, tools) {
  return h("div", { class: "heading" }, h("div", null, h("h1", null, title), h("p", null, text)), tools);
}

export function card({ title, aside, double }, ...children) {
  const header = title && h("header", null, h("h2", null, title), typeof aside === "string" ? small(aside) : aside);
  return h("section", { class: double ? "card double" : "card" }, header, children);
}

/** Each column is [label, cell(row), class]. identify(row) lets the focus follow a row when the order changes. */
export function table(columns, rows, identify) {
  const cell = (row) => ([label, render, kind]) => h("td", { class: kind, "data-label": label }, render(row));
  return h(
    "table",
    null,
    h("thead", null, h("tr", null, columns.map(([label, , kind]) => h("th", { class: kind, scope: "col" }, label)))),
    h("tbody", null, rows.map((row) => h("tr", { "data-row": identify?.(row) }, columns.map(cell(row))))),
  );
}

export const keyId = ({ key, exact, db }) => `${db} ${exact ?? key}`;

/** A key's name, which opens its explanation. */
export function keyButton({ key, exact, db, cut }) {
  if (cut) return h("span", { class: "key" }, key);
  const attributes = { type: "button", class: "key", "data-key": exact ?? key, "data-db": db, title: "Explain this key" };
  return h("button", attributes, h("span", null, key === "" ? "(the empty key)" : shorten(key, 80)));
}

/** Cuts from the middle, since the keys of one family differ at the end. */
export function shorten(text, most) {
  const characters = [...text];
  return characters.length <= most ? text : `${characters.slice(0, most / 2).join("")}…${characters.slice(1 - most / 2).join("")}`;
}

/** Where a key lives, for the line under its name. */
export function place({ db, node, exact, cut }) {
  return [node, db > 0 && `db ${db}`, exact && "Java-serialised", cut && "name too long to keep whole"].filter(Boolean).join(" · ");
}

export const clientName = ({ addr, name }) => (name ? `${shorten(name, 60)} at ${addr}` : addr);

export const clientShare = (share) => (share < 0.01 ? "<1%" : percent(Math.round(share * 100) / 100));

export function clientList(clients) {
  if (clients.length === 0) return DASH;
  return clients.slice(0, 3).map(({ addr, name, share }) =>
    h("div", null, shorten(name || addr, 60), muted(name && ` ${addr}`, " · ", clientShare(share))));
}

export function meter(fraction, tone) {
  const width = `${Math.min(Math.max(fraction, 0), 1) * 100}%`;
  return h("svg", { class: `meter ${tone}`, "aria-hidden": "true" }, h("rect", { width, height: "100%" }));
}

export function sparkline(values = [], width = 120, tone = "teal") {
  const height = 26;
  const top = Math.max(...values, 1);
  const step = width / Math.max(values.length - 1, 14); // a young key's line starts short, at the right
  const left = width - step * (values.length - 1);
  const line = values.map((value, i) => `${(left + i * step).toFixed(1)},${(height - 1 - (value / top) * (height - 3)).toFixed(1)}`).join("L");
  return h(
    "svg",
    { class: `spark ${tone}`, width, height, viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    line && [h("path", { class: "fill", d: `M${left},${height}L${line}V${height}Z` }), h("path", { class: "stroke", d: `M${line}h0` })],
  );
}

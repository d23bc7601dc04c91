// @ts-check
// Small pieces that several views use.

import { h } from "./dom.js";
import { DASH, percent } from "./format.js";
import { t } from "./language.js";

/** @type {(tag: string, kind?: string) => (...children: Child[]) => Element} */
const maker = (tag, kind) => (...children) => h(tag, { class: kind }, children);

export const small = maker("small");
export const muted = maker("span", "muted");
export const note = maker("p", "note");
export const body = maker("div", "body");
/** A name that a client or a rule has chosen. */
export const verbatim = maker("span", "key");

/** @param {string} text */
export const code = (text) => h("code", null, text);

/** @type {(tone: Tone, text: string) => Element} */
export const pill = (tone, text) => h("span", { class: `pill ${tone}` }, text);

/** @type {(title: string, ...text: Child[]) => Element} */
export const empty = (title, ...text) => h("p", { class: "empty" }, h("b", null, title), text);

/** @type {(value: Child, unit?: string) => Element} */
export const figure = (value, unit) => h("p", { class: "figure" }, value, unit && h("span", null, unit));

/** @type {(label: string, value: Child, ...details: Child[]) => Element} One of a dl.facts. */
export const fact = (label, value, ...details) => h("div", null, h("dt", null, label), h("dd", null, figure(value), details));

/** @param {...(string | false | undefined)} items of which the absent are left out */
export const dotted = (...items) => items.filter(Boolean).join(" · ");

/** @type {(title: Child, text: Child, tools?: Child) => Element} */
export function heading(title, text, tools) {
  return h("div", { class: "heading" }, h("div", null, h("h1", null, title), h("p", null, text)), tools);
}

/** @type {(options: {title?: Child, aside?: Child, double?: boolean}, ...children: Child[]) => Element} */
export function card({ title, aside, double }, ...children) {
  const header = title && h("header", null, h("h2", null, title), typeof aside === "string" ? small(aside) : aside);
  return h("section", { class: double ? "card double" : "card" }, header, children);
}

/**
 * identify lets the focus follow a row when the order changes.
 * @type {<Row>(rows: Row[], columns: (Column<Row> | false)[], identify?: (row: Row) => string) => Element}
 */
export function table(rows, columns, identify) {
  const shown = columns.filter((column) => column !== false);
  return h(
    "table",
    null,
    h("thead", null, h("tr", null, shown.map(([label, , kind]) => h("th", { class: kind, scope: "col" }, label)))),
    h("tbody", null, rows.map((row) =>
      h("tr", { "data-row": identify?.(row) }, shown.map(([label, cell, kind]) => h("td", { class: kind, "data-label": label }, cell(row)))))),
  );
}

/**
 * Buttons of which one is pressed. Each carries its value in data-NAME.
 * @type {<Value extends string | number>(label: string, name: string, options: [Value, string][], chosen: Value) => Element}
 */
export function choice(label, name, options, chosen) {
  return h("div", { class: "choice", role: "group", "aria-label": label }, options.map(([value, text]) =>
    h("button", { type: "button", [`data-${name}`]: value, "aria-pressed": String(value === chosen) }, text)));
}

/** @param {KeyName} name */
export const keyId = ({ key, exact, db }) => `${db} ${exact ?? key}`;

/** @param {KeyName} name which opens its explanation */
export function keyButton({ key, exact, db, cut }) {
  if (cut) return verbatim(key);
  const attributes = { type: "button", class: "key", "data-key": exact ?? key, "data-db": db, title: t("Explain this key") };
  return h("button", attributes, h("span", null, key === "" ? t("(the empty key)") : shorten(key, 80)));
}

/** @type {(text: string, most: number) => string} Cuts from the middle, since the keys of one family differ at the end. */
export function shorten(text, most) {
  const characters = [...text];
  return characters.length <= most ? text : `${characters.slice(0, most / 2).join("")}…${characters.slice(1 - most / 2).join("")}`;
}

/** @param {KeyName & {node?: string}} key whose whereabouts go in the line under its name */
export function place({ db, node, exact, cut }) {
  return dotted(node, db > 0 && `db ${db}`, exact && t("Java-serialised"), cut && t("name too long to keep whole"));
}

/** @param {{addr: string, name: string}} client */
export const clientName = ({ addr, name }) => (name ? t("{name} at {host}", { name: shorten(name, 60), host: addr }) : addr);

/** @param {number} share */
export const clientShare = (share) => (share < 0.01 ? "<1%" : percent(Math.round(share * 100) / 100));

/** @param {ClientShare[]} clients */
export function clientList(clients, most = 3) {
  if (clients.length === 0) return DASH;
  return clients.slice(0, most).map(({ addr, name, share }) =>
    h("div", null, shorten(name || addr, 60), muted(name && ` ${addr}`, " · ", clientShare(share))));
}

/** @type {(fraction: number, tone: Tone) => Element} */
export function meter(fraction, tone) {
  const width = `${Math.min(Math.max(fraction, 0), 1) * 100}%`;
  return h("svg", { class: `meter ${tone}`, "aria-hidden": "true" }, h("rect", { width, height: "100%" }));
}

/** @type {(values?: number[], width?: number, tone?: Tone) => Element} */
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

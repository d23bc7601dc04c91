// @ts-check
// Turns numbers into short text. A missing figure is a dash.

import { locale, t } from "./language.js";

export const DASH = "–";

const threeDigits = new Intl.NumberFormat(locale, { maximumSignificantDigits: 3 });
const grouped = new Intl.NumberFormat(locale, { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat(locale, { notation: "compact", maximumSignificantDigits: 3 });
const clockFormat = new Intl.DateTimeFormat(locale, { timeStyle: "medium", hourCycle: "h23" });

/** @type {(format: (n: number) => string) => (value: number | null | undefined) => string} */
const orDash = (format) => (value) => (Number.isFinite(value) ? format(Number(value)) : DASH);

export const whole = orDash((n) => grouped.format(n));

export const count = orDash((n) => {
  if (n >= 10_000) return compact.format(n).replace("K", "k");
  return n >= 10 ? grouped.format(n) : String(Math.round(n * 10) / 10);
});

export const rate = orDash((n) => t("{n}/s", { n: count(n) }));

export const percent = orDash((fraction) => `${Math.round(fraction * 1000) / 10}%`);

/** @type {(part: number, all: number) => string} The two are counted apart, so the part can run ahead. */
export const share = (part, all) => (all > 0 ? percent(Math.min(part / all, 1)) : DASH);

export const bytes = orDash((n) => {
  const units = ["B", "KB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${threeDigits.format(n / 1024 ** power)} ${units[power]}`;
});

/** @type {[seconds: number, name: (n: number) => string][]} */
const UNITS = [[86_400, (n) => t("{n} d", { n })], [3600, (n) => t("{n} h", { n })], [60, (n) => t("{n} min", { n })], [1, (n) => t("{n} s", { n })]];

/** A length of time in its two greatest units. */
export const span = orDash((seconds) => {
  const total = Math.max(0, Math.round(seconds));
  const first = UNITS.findIndex(([size]) => total >= size || size === 1);
  const [size, name] = UNITS[first];
  const [lesser, lesserName] = UNITS[first + 1] ?? UNITS[first];
  const rest = Math.floor((total % size) / lesser);
  return rest > 0 ? `${name(Math.floor(total / size))} ${lesserName(rest)}` : name(Math.floor(total / size));
});

export const millis = orDash((ms) => {
  if (ms === 0) return "0";
  if (ms < 1) return `${threeDigits.format(ms * 1000)} µs`;
  if (ms < 1000) return `${threeDigits.format(ms)} ms`;
  return ms < 60_000 ? t("{n} s", { n: threeDigits.format(ms / 1000) }) : span(ms / 1000);
});

/** @param {string | number} time */
export const clock = (time) => clockFormat.format(new Date(time));

/** @type {(from: string | undefined, to: string) => string} Both are the server's instants; the browser's clock may be wrong. */
export const between = (from, to) => (from ? span((Date.parse(to) - Date.parse(from)) / 1000) : DASH);

/** @type {(time: string | undefined, now: string) => string} */
export const ago = (time, now) => (time ? t("{time} ago", { time: between(time, now) }) : DASH);

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

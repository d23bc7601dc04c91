// @ts-check
// Translates the sentences that the server writes.
//
// The API is in English, since the console and scripts read it too. zh/server.js lists the format of each sentence, with
// {1}, {2} where the server fills something in. A sentence is matched against those, the most specific first. In the
// Chinese, {1} is that part as it stands, {1:time} a Go duration, and {1:sentence} a sentence to translate in its turn.
// What matches nothing, such as an error from Redis or from the network, stays as it is.

import { millis } from "./format.js";
import { isChinese } from "./language.js";
import chinese from "./zh/server.js";

/** @type {Record<string, number>} */
const MILLISECONDS = { h: 3_600_000, m: 60_000, s: 1000, ms: 1, µs: 1e-3, ns: 1e-6 };

const formats = Object.entries(isChinese ? chinese : {})
  .map(([english, translation]) => {
    const literals = english.split(/\{\d\}/);
    const pattern = new RegExp(`^${literals.map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("(.*?)")}$`);
    return { pattern, translation, opensWithText: literals[0] !== "", length: literals.join("").length };
  })
  // "{1} of its writes are increments" would also match the longer sentence that ends with it.
  .sort((a, b) => Number(b.opensWithText) - Number(a.opensWithText) || b.length - a.length);

/** @param {string} text such as 1m30s */
function duration(text) {
  const parts = [...text.matchAll(/([\d.]+)(h|ms|m|s|µs|ns)/g)];
  return parts.length > 0 ? millis(parts.reduce((total, [, n, unit]) => total + Number(n) * MILLISECONDS[unit], 0)) : text;
}

/** @type {(sentence: string) => string} */
export function said(sentence) {
  for (const { pattern, translation } of formats) {
    const parts = pattern.exec(sentence);
    if (!parts) continue;
    return translation.replace(/\{(\d)(?::(time|sentence))?\}/g, (_, number, kind) => {
      if (kind === "time") return duration(parts[number]);
      return kind === "sentence" ? said(parts[number]) : parts[number];
    });
  }
  return sentence;
}

/** @param {string} clause in the server's words, which is to stand alone */
export function saidAlone(clause) {
  const text = said(clause);
  return text === clause ? `${text.charAt(0).toUpperCase()}${text.slice(1)}.` : `${text}。`;
}

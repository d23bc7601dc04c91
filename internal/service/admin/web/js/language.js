// @ts-check
// The page's language: the reader's choice, or else the browser's.
//
// Every text is written in English where it is used, as one whole sentence with {placeholders}, and passes through t or
// rich. zh/page.js holds the Chinese for each. Sentences that the server writes pass through said.js.

import chinese from "./zh/page.js";

const STORED = "seawall-language";

const preferred = navigator.languages.map((tag) => tag.split("-")[0]).find((code) => code === "zh" || code === "en") ?? "en";

export const isChinese = (localStorage.getItem(STORED) ?? preferred) === "zh";

export const locale = isChinese ? "zh-CN" : "en";

/** Texts are worded as their modules load, so the page loads again. The session and the view outlast that. */
export function switchLanguage() {
  const other = isChinese ? "en" : "zh";
  if (other === preferred) localStorage.removeItem(STORED);
  else localStorage.setItem(STORED, other);
  location.reload();
}

/** @type {(sentence: string, values: Record<string, Child>) => Child[]} A sentence whose values may be elements. */
export function rich(sentence, values) {
  const worded = (isChinese && chinese[sentence]) || sentence;
  return worded.split(/\{(\w+)\}/).map((part, i) => (i % 2 === 0 ? part : values[part]));
}

/** @type {(sentence: string, values?: Record<string, string | number>) => string} */
export const t = (sentence, values = {}) => rich(sentence, values).join("");

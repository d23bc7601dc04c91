// @ts-check
// Big keys seen in traffic, with what to do about each.

import { keyActionButton } from "../actions.js";
import { ago, bytes, DASH, whole } from "../format.js";
import { rich, t } from "../language.js";
import { card, code, empty, heading, keyButton, keyId, note, pill, place, small, table } from "../parts.js";
import { said } from "../said.js";

const SHOWN = 200;

/** @type {View<{keys: BigKey[]}>} */
export default {
  id: "bigkeys",
  title: t("Big keys"),
  needs: { keys: [`bigkeys?limit=${SHOWN + 1}`, 2] },
  render({ overview: { thresholds, now }, keys }) {
    const scan = rich("Only keys that pass through Seawall are seen here. {command} scans every primary for the rest.", { command: code("seawall bigkeys") });
    const limits = { string: bytes(thresholds.big_bytes), elements: whole(thresholds.big_elements), collection: bytes(thresholds.big_collection_bytes) };
    const cut = keys.length > SHOWN && note(t("These are the biggest {n}. {path} lists more.", { n: SHOWN, path: "/api/bigkeys" }));
    return [
      heading(t("Big keys"), t("Strings over {string}, and collections over {elements} elements or {collection}, biggest first.", limits)),
      card({}, keys.length > 0 ? [list(keys.slice(0, SHOWN), now), cut, note(scan)] : empty(t("No big key has been seen"), scan)),
    ];
  },
};

/** @type {(keys: BigKey[], now: string) => Element} */
function list(keys, now) {
  return table(keys, [
    [t("Key"), (key) => [keyButton(key), small(place(key))]],
    [t("Type"), (key) => pill("quiet", key.type)],
    [t("Size"), (key) => (key.bytes ? `${key.estimated ? "≈ " : ""}${bytes(key.bytes)}` : DASH), "number"],
    [t("Elements"), (key) => (key.elements ? whole(key.elements) : DASH), "number"],
    [t("Seen"), (key) => [ago(key.seen, now), key.changed && small(t("changed since"))], "number"],
    [t("What to do"), (key) => said(key.advice), "prose"],
    ["", keyActionButton, "act"],
  ], keyId);
}

// Big keys seen in traffic, with what to do about each.

import { ago, bytes, DASH, whole } from "../format.js";
import { card, code, empty, heading, keyButton, keyId, note, pill, place, small, table } from "../parts.js";

const SHOWN = 200;

export default {
  id: "bigkeys",
  title: "Big keys",
  needs: { keys: [`bigkeys?limit=${SHOWN + 1}`, 2] },
  render({ overview: { thresholds, now }, keys }) {
    const scan = ["Only keys that pass through Seawall are seen here. ", code("seawall bigkeys"), " scans every primary for the rest."];
    const columns = [
      ["Key", (key) => [keyButton(key), small(place(key))]],
      ["Type", (key) => pill("quiet", key.type)],
      ["Size", (key) => (key.bytes ? `${key.estimated ? "≈ " : ""}${bytes(key.bytes)}` : DASH), "number"],
      ["Elements", (key) => (key.elements ? whole(key.elements) : DASH), "number"],
      ["Seen", (key) => [ago(key.seen, now), key.changed && small("changed since")], "number"],
      ["What to do", (key) => key.advice, "prose"],
    ];
    return [
      heading("Big keys", `Strings over ${bytes(thresholds.big_bytes)}, and collections over ${whole(thresholds.big_elements)} elements or ${bytes(thresholds.big_collection_bytes)}, biggest first.`),
      card({}, keys.length > 0 ? [table(columns, keys.slice(0, SHOWN), keyId), note(keys.length > SHOWN && `These are the biggest ${SHOWN}. /api/bigkeys lists more. `, scan)] : empty("No big key has been seen", scan)),
    ];
  },
};

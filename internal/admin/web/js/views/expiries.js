// When the keys whose TTLs were seen will expire, so that an avalanche shows before it happens.

import { describeBurst } from "../diagnosis.js";
import { h } from "../dom.js";
import { clock, count, span, sum, whole } from "../format.js";
import { body, card, empty, heading, note, small, table } from "../parts.js";
import { entry, plotArea } from "../plot.js";
import { linearScale } from "../scale.js";

const PIXELS_PER_TICK = 100;
const FEWEST_BARS = 20;
const BURSTS_SHOWN = 20;

export default {
  id: "expiries",
  title: "Expiries",
  needs: { spans: ["expiries", 2], bursts: [`expiries/bursts?limit=${BURSTS_SHOWN + 1}`, 2] },
  render({ spans, bursts, overview: { shadow } }) {
    const title = heading("Expiries ahead", "The next 24 hours, from the TTLs that pass through Seawall. Keys that expire together are reloaded together.");
    const total = sum(spans.map((each) => each.keys));
    if (total === 0) return [title, card({}, empty("No expiry ahead is known", "A key is counted here when it is written with a TTL through Seawall."))];

    return [
      title,
      card(
        { title: bursts.length > 0 ? h("span", { class: "toned warn" }, describeBurst(bursts[0])) : "No burst ahead", aside: `Keys in all: ${count(total)}. Each bar shows its busiest second.` },
        body(bars(spans, bursts, shadow), shadow && h("div", { class: "legend" }, entry("span", { tone: "violet", label: "With the defences on" }))),
        bursts.length > 0 && note("Jitter spreads the TTLs of declared keys as they are written, and loads_per_second caps what reaches the database."),
      ),
      bursts.length > 0 && card({ title: "Bursts" }, burstTable(bursts.slice(0, BURSTS_SHOWN), shadow),
        bursts.length > BURSTS_SHOWN && note(`These are the next ${BURSTS_SHOWN}. /api/expiries/bursts lists them all.`)),
    ];
  },
};

function burstTable(bursts, shadow) {
  return table([
    ["At", (burst) => [clock(burst.at), small(`in ${span(burst.in_seconds)}`)]],
    ["Keys", (burst) => whole(burst.keys), "number"],
    ["Within", (burst) => span(burst.span_seconds), "number"],
    ["In its busiest second", (burst) => whole(burst.peak), "number"],
    ...(shadow ? [["With the defences on", (burst) => whole(burst.defended_peak), "number"]] : []),
  ], bursts);
}

const start = (stretch) => Date.parse(stretch.at);
const end = (stretch) => start(stretch) + 1000 * stretch.span_seconds;

function bars(spans, bursts, shadow) {
  const pitch = (frame) => (frame.right - frame.left) / Math.max(spans.length + 1, FEWEST_BARS);
  const until = (i) => (i + 1 < spans.length ? start(spans[i + 1]) : Infinity);
  const tone = (i) => (bursts.some((burst) => start(burst) < until(i) && start(spans[i]) < end(burst)) ? "orange" : "teal");
  const bar = (frame, i, keys, colour, offset, width) => {
    const height = Math.max(frame.bottom - frame.y(keys), 2);
    return keys > 0 && h("rect", { class: `bar ${colour}`, x: frame.left + (i + offset) * pitch(frame), y: frame.bottom - height, width: pitch(frame) * width, height, rx: 1.5 });
  };
  return plotArea({
    label: "Keys expiring each second, by time of day",
    scale: linearScale(Math.max(...spans.flatMap((each) => [each.peak, each.defended_peak]))),
    format: count,
    draw: (frame) => spans.map((each, i) => (shadow
      ? [bar(frame, i, each.peak, tone(i), 0, 0.4), bar(frame, i, each.defended_peak, "violet", 0.4, 0.4)]
      : bar(frame, i, each.peak, tone(i), 0, 0.8))),
    xTicks(frame) {
      const every = Math.ceil(PIXELS_PER_TICK / pitch(frame));
      const label = (each) => clock(each.at).slice(0, each.span_seconds < 60 ? 8 : 5);
      return spans.flatMap((each, i) => (i % every === 0 ? [[frame.left + i * pitch(frame), i === 0 ? "now" : label(each)]] : []));
    },
    hover(frame, pointer) {
      const i = Math.floor((pointer - frame.left) / pitch(frame));
      const hovered = spans[i];
      return hovered && {
        x: frame.left + (i + 0.4) * pitch(frame),
        title: `${span(hovered.span_seconds)} from ${i === 0 ? "now" : clock(hovered.at)}`,
        rows: [
          { tone: tone(i), label: "Keys", text: whole(hovered.keys) },
          { tone: tone(i), label: "In its busiest second", text: whole(hovered.peak) },
          ...(shadow ? [{ tone: "violet", label: "With the defences on", text: whole(hovered.defended_peak) }] : []),
        ],
      };
    },
  }, true);
}

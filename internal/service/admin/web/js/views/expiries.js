// @ts-check
// When the keys whose TTLs were seen will expire, so that an avalanche shows before it happens.

import { describeBurst } from "../diagnosis.js";
import { h } from "../dom.js";
import { clock, count, span, sum, whole } from "../format.js";
import { t } from "../language.js";
import { body, card, empty, heading, note, small, table } from "../parts.js";
import { entry, plotArea } from "../plot.js";
import { linearScale } from "../scale.js";

const PIXELS_PER_TICK = 100;
const FEWEST_BARS = 20;
const BURSTS_SHOWN = 20;

/** @type {View<{spans: Expiry[], bursts: Expiry[]}>} */
export default {
  id: "expiries",
  title: t("Expiries"),
  local: true,
  needs: { spans: ["expiries", 2], bursts: [`expiries/bursts?limit=${BURSTS_SHOWN + 1}`, 2] },
  render({ spans, bursts, overview: { shadow } }) {
    const title = heading(t("Expiries ahead"), t("The next 24 hours, from the TTLs that pass through Seawall. Keys that expire together are reloaded together."));
    const total = sum(spans.map((each) => each.keys));
    if (total === 0) return [title, card({}, empty(t("No expiry ahead is known"), t("A key is counted here when it is written with a TTL through Seawall.")))];

    return [
      title,
      card(
        { title: bursts.length > 0 ? h("span", { class: "toned warn" }, describeBurst(bursts[0])) : t("No burst ahead"), aside: t("Keys in all: {n}. Each bar shows its busiest second.", { n: count(total) }) },
        body(bars(spans, bursts, shadow), shadow && h("div", { class: "legend" }, entry("span", { tone: "violet", label: t("With the defences on") }))),
        bursts.length > 0 && note(t("Jitter spreads the TTLs of declared keys as they are written, and loads_per_second caps what reaches the database.")),
      ),
      bursts.length > 0 && card({ title: t("Bursts") }, burstTable(bursts.slice(0, BURSTS_SHOWN), shadow),
        bursts.length > BURSTS_SHOWN && note(t("These are the next {n}. {path} lists more.", { n: BURSTS_SHOWN, path: "/api/expiries/bursts" }))),
    ];
  },
};

/** @type {(bursts: Expiry[], shadow: boolean) => Element} */
function burstTable(bursts, shadow) {
  return table(bursts, [
    [t("At"), (burst) => [clock(burst.at), small(t("in {time}", { time: span(burst.in_seconds) }))]],
    [t("Keys"), (burst) => whole(burst.keys), "number"],
    [t("Within"), (burst) => span(burst.span_seconds), "number"],
    [t("In its busiest second"), (burst) => whole(burst.peak), "number"],
    shadow && [t("With the defences on"), (burst) => whole(burst.defended_peak), "number"],
  ]);
}

/** @param {Expiry} stretch */
const start = (stretch) => Date.parse(stretch.at);
/** @param {Expiry} stretch */
const end = (stretch) => start(stretch) + 1000 * stretch.span_seconds;

/** @type {(spans: Expiry[], bursts: Expiry[], shadow: boolean) => Element} */
function bars(spans, bursts, shadow) {
  /** @param {Frame} frame */
  const pitch = (frame) => (frame.right - frame.left) / Math.max(spans.length + 1, FEWEST_BARS);
  /** @param {number} i */
  const until = (i) => (i + 1 < spans.length ? start(spans[i + 1]) : Infinity);
  /** @param {number} i */
  const tone = (i) => (bursts.some((burst) => start(burst) < until(i) && start(spans[i]) < end(burst)) ? "orange" : "teal");
  /** @type {(frame: Frame, i: number, keys: number, colour: Tone, offset: number, width: number) => Child} */
  const bar = (frame, i, keys, colour, offset, width) => {
    const height = Math.max(frame.bottom - frame.y(keys), 2);
    return keys > 0 && h("rect", { class: `bar ${colour}`, x: frame.left + (i + offset) * pitch(frame), y: frame.bottom - height, width: pitch(frame) * width, height, rx: 1.5 });
  };
  return plotArea({
    label: t("Keys expiring each second, by time of day"),
    scale: linearScale(Math.max(...spans.flatMap((each) => [each.peak, each.defended_peak]))),
    format: count,
    draw: (frame) => spans.map((each, i) => (shadow
      ? [bar(frame, i, each.peak, tone(i), 0, 0.4), bar(frame, i, each.defended_peak, "violet", 0.4, 0.4)]
      : bar(frame, i, each.peak, tone(i), 0, 0.8))),
    xTicks(frame) {
      const every = Math.ceil(PIXELS_PER_TICK / pitch(frame));
      /** @param {Expiry} each */
      const label = (each) => clock(each.at).slice(0, each.span_seconds < 60 ? 8 : 5);
      return spans.flatMap((each, i) => (i % every === 0 ? [[frame.left + i * pitch(frame), i === 0 ? t("now") : label(each)]] : []));
    },
    hover(frame, pointer) {
      const i = Math.floor((pointer - frame.left) / pitch(frame));
      const hovered = spans[i];
      if (!hovered) return undefined;
      const times = { length: span(hovered.span_seconds), time: clock(hovered.at) };
      /** @type {LegendEntry[]} */
      const rows = [
        { tone: tone(i), label: t("Keys"), text: whole(hovered.keys) },
        { tone: tone(i), label: t("In its busiest second"), text: whole(hovered.peak) },
      ];
      if (shadow) rows.push({ tone: "violet", label: t("With the defences on"), text: whole(hovered.defended_peak) });
      return { x: frame.left + (i + 0.4) * pitch(frame), title: i === 0 ? t("{length} from now", times) : t("{length} from {time}", times), rows };
    },
  }, true);
}

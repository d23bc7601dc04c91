// @ts-check
// Draws series of the once-a-second samples as lines, or as stacked areas.

import { h } from "./dom.js";
import { clock, sum } from "./format.js";
import { entry, plotArea } from "./plot.js";
import { linearScale, logScale, timeTicks } from "./scale.js";

const SHORTEST_MS = 60_000; // a young proxy's chart grows from this to the chosen window
const GAP_STRIDES = 2.5; // points further apart are not joined
const MOST_POINTS = 180;
const PIXELS_PER_TICK = 90;

/** @typedef {{time: number, base: number, top: number}} Point */
/** @typedef {(value: number | undefined) => string} Format */
/** @typedef {{stacked?: boolean, log?: boolean, greatest?: number, lowIsWorst?: boolean, tall?: boolean}} Style */

/** @type {(data: Shown, chart: {label: string, series: Series[], format: Format, axisFormat?: Format} & Style) => Child} */
export function timeChart({ samples, windowSeconds, overview }, { label, series, format, axisFormat = format, stacked, log, greatest = 0, lowIsWorst, tall }) {
  const to = samples.at(-1)?.unix_ms ?? Date.parse(overview.now);
  const from = to - Math.min(windowSeconds * 1000, Math.max(SHORTEST_MS, to - (samples[0]?.unix_ms ?? to)));
  const strideMs = 1000 * Math.ceil((to - from) / 1000 / MOST_POINTS);
  const shown = thin(samples.filter((sample) => sample.unix_ms >= from), series, strideMs, lowIsWorst);
  const layers = layersOf(series, shown, stacked);
  const tops = layers.flat().map((point) => point.top).filter(Number.isFinite);
  /** @type {(frame: Frame, time: number) => number} */
  const x = (frame, time) => frame.left + ((time - from) / (to - from)) * (frame.right - frame.left);
  /** @param {Sample | undefined} sample */
  const rowsAt = (sample) => series.map(({ label, tone, value }) => ({ label, tone, text: format(sample && value(sample)) }));

  /** @type {Plot} */
  const plot = {
    label,
    format: axisFormat,
    scale: log ? logScale(Math.min(...tops), Math.max(...tops)) : linearScale(Math.max(greatest, ...tops)),
    draw: (frame) =>
      layers.map((points, i) => {
        const style = { stacked, filled: !log && (stacked || i === 0) };
        return h("g", { class: series[i].tone }, shapes(runsOf(points, GAP_STRIDES * strideMs), (time) => x(frame, time), frame.y, style));
      }),
    xTicks(frame) {
      const { ticks, withSeconds } = timeTicks(from, to, (frame.right - frame.left) / PIXELS_PER_TICK);
      return ticks.filter((time) => x(frame, time) > frame.left + PIXELS_PER_TICK / 5).map((time) => [x(frame, time), clock(time).slice(0, withSeconds ? 8 : 5)]);
    },
    hover(frame, pointer) {
      /** @param {Sample} sample */
      const distance = (sample) => Math.abs(x(frame, sample.unix_ms) - pointer);
      const nearest = shown.reduce((best, sample) => (distance(sample) < distance(best) ? sample : best), shown[0]);
      return nearest && { x: x(frame, nearest.unix_ms), title: clock(nearest.unix_ms), rows: rowsAt(nearest) };
    },
  };
  return [plotArea(plot, tall), h("div", { class: "legend" }, rowsAt(samples.at(-1)).map((row) => entry("span", row)))];
}

/** @type {(series: Series[], samples: Sample[], stacked?: boolean) => Point[][]} */
function layersOf(series, samples, stacked) {
  const floors = samples.map(() => 0);
  return series.map(({ value }) =>
    samples.map((sample, i) => {
      const point = { time: sample.unix_ms, base: floors[i], top: floors[i] + value(sample) };
      if (stacked) floors[i] = point.top;
      return point;
    }));
}

/**
 * Keeps the worst sample of each few seconds, so that a long window stays legible and a spike of one second shows.
 * @type {(samples: Sample[], series: Series[], strideMs: number, lowIsWorst?: boolean) => Sample[]}
 */
function thin(samples, series, strideMs, lowIsWorst) {
  const peaks = series.map(({ value }) => Math.max(...samples.map(value).filter(Number.isFinite)));
  /** @param {Sample} sample */
  const weight = (sample) => sum(series.map(({ value }, i) => (lowIsWorst ? 1 - value(sample) / peaks[i] : value(sample) / peaks[i]) || 0));
  const groups = Map.groupBy(samples, (sample) => Math.floor((sample.seq * 1000) / strideMs));
  return [...groups.values()].map((group) => group.reduce((worst, sample) => (weight(sample) > weight(worst) ? sample : worst)));
}

/** @type {(runs: Point[][], x: (time: number) => number, y: Frame["y"], style: {stacked?: boolean, filled: boolean}) => Child} */
function shapes(runs, x, y, { stacked, filled }) {
  /** @type {(run: Point[], edge: "top" | "base") => string} */
  const trace = (run, edge) => run.map((point) => `${x(point.time).toFixed(1)},${y(point[edge]).toFixed(1)}`).join("L");
  return [
    filled && h("path", { class: stacked ? "fill solid" : "fill", d: runs.map((run) => `M${trace(run, "top")}L${trace(run.toReversed(), "base")}Z`).join("") }),
    !stacked && h("path", { class: "stroke", d: runs.map((run) => `M${trace(run, "top")}h0`).join("") }),
  ];
}

/** @type {(points: Point[], gapMs: number) => Point[][]} */
function runsOf(points, gapMs) {
  /** @type {Point[][]} */
  const runs = [];
  let previous = null;
  for (const point of points) {
    if (!Number.isFinite(point.top)) {
      previous = null;
      continue;
    }
    if (!previous || point.time - previous.time > gapMs) runs.push([]);
    runs.at(-1)?.push(point);
    previous = point;
  }
  return runs;
}

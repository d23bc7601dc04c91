// @ts-check
// Axes: round tick values, and where a value falls between 0 and 1.

const MOST_STEPS = 5;
const TIME_STEPS = [10, 15, 30, 60, 120, 180, 300, 600];

/** @type {(greatest: number) => Scale} */
export function linearScale(greatest) {
  const top = Math.max(greatest, MOST_STEPS); // so that no step is a fraction
  const rough = top / MOST_STEPS;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((m) => m * power).find((candidate) => candidate >= rough) ?? rough;
  const steps = Math.ceil(top / step);
  return { ticks: Array.from({ length: steps + 1 }, (_, i) => i * step), at: (value) => value / (steps * step) };
}

/**
 * For latencies, where microseconds in the proxy stand beside seconds in the database.
 * @type {(least: number, greatest: number) => Scale}
 */
export function logScale(least, greatest) {
  const low = Math.floor(Math.log10(Math.min(least, 0.1)));
  const high = Math.ceil(Math.log10(Math.max(greatest, 10)));
  return {
    ticks: Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
    at: (value) => (Math.log10(value) - low) / (high - low),
  };
}

/**
 * At most `most` round instants between two times in milliseconds, and whether they need their seconds shown.
 * @type {(from: number, to: number, most: number) => {ticks: number[], withSeconds: boolean}}
 */
export function timeTicks(from, to, most) {
  const step = 1000 * (TIME_STEPS.find((seconds) => (to - from) / 1000 / seconds <= most) ?? Math.max(...TIME_STEPS));
  const ticks = [];
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) ticks.push(time);
  return { ticks, withSeconds: step < 60_000 };
}

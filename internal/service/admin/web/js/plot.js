// @ts-check
// The element under every chart: it draws the axes at its real size, and shows the values under the pointer.

import { h, patch } from "./dom.js";

const MARGIN = { left: 48, right: 4, top: 8, bottom: 22 };
const TIP_GAP = 12;

class PlotArea extends HTMLElement {
  /** @type {Plot | null} */
  #plot = null;
  /** @type {number | null} */
  #pointer = null;
  #resizes = new ResizeObserver(() => this.#draw());

  constructor() {
    super();
    /** @param {PointerEvent} event */
    const follow = (event) => this.#point(event.clientX - this.getBoundingClientRect().left);
    this.addEventListener("pointerdown", follow);
    this.addEventListener("pointermove", follow);
    this.addEventListener("pointerleave", () => this.#point(null));
  }

  connectedCallback() {
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  get plot() {
    return this.#plot;
  }

  set plot(plot) {
    this.#plot = plot;
    this.#draw();
  }

  /** @param {number | null} x */
  #point(x) {
    this.#pointer = x;
    this.#draw();
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this;
    const plot = this.#plot;
    if (width === 0 || !plot) return;
    const { left, top } = MARGIN;
    const bottom = height - MARGIN.bottom;
    /** @type {Frame} */
    const frame = { left, right: width - MARGIN.right, top, bottom, y: (value) => bottom - plot.scale.at(value) * (bottom - top) };
    const hover = this.#pointer === null ? null : plot.hover(frame, this.#pointer);

    patch(
      this,
      h(
        "svg",
        { width, height, role: "img", "aria-label": plot.label },
        h("g", null, axes(plot, frame)),
        h("g", null, plot.draw(frame)),
        hover && h("line", { class: "cursor", x1: hover.x, x2: hover.x, y1: frame.top, y2: frame.bottom }),
      ),
      hover && h("div", { class: "tip" }, h("small", null, hover.title), hover.rows.map((row) => entry("p", row))),
    );
    const tip = this.lastChild;
    if (hover && tip instanceof HTMLElement) {
      const start = hover.x > width / 2 ? hover.x - TIP_GAP - tip.offsetWidth : hover.x + TIP_GAP;
      tip.style.left = `${Math.max(0, Math.min(start, width - tip.offsetWidth))}px`;
    }
  }
}

customElements.define("plot-area", PlotArea);

/** @type {(plot: Plot, frame: Frame) => Child} */
function axes(plot, frame) {
  const halfLabel = 22;
  return [
    plot.scale.ticks.map((value) => {
      const y = Math.round(frame.y(value)) + 0.5;
      return [
        h("line", { class: "gridline", x1: frame.left, x2: frame.right, y1: y, y2: y }),
        h("text", { class: "axis", x: frame.left - 8, y: y + 3.5, "text-anchor": "end" }, plot.format(value)),
      ];
    }),
    plot.xTicks(frame)
      .filter(([x]) => x < frame.right - halfLabel)
      .map(([x, text]) => h("text", { class: "axis", x, y: frame.bottom + 17, "text-anchor": "middle" }, text)),
  ];
}

/** @type {(tag: string, entry: LegendEntry) => Element} A series' colour, name and value, for a legend or a tip. */
export function entry(tag, { tone, label, text }) {
  return h(tag, null, h("i", { class: `swatch ${tone}` }), label, " ", h("b", null, text));
}

/** @type {(plot: Plot, tall?: boolean) => Element} */
export function plotArea(plot, tall) {
  return Object.assign(h("plot-area", { class: tall && "tall" }), { plot });
}

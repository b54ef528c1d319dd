// Line charts in SVG. They stretch to their box, so the labels are HTML.

import { h } from "./dom.js";
import { duration } from "./format.js";

const [width, height] = [600, 100];
const shortestSpan = 30_000;
const headroom = 1.15;

function plot(points, limit, props) {
  const end = points.at(-1)?.[0] ?? 0;
  const span = Math.max(end - (points[0]?.[0] ?? 0), shortestSpan);
  const peak = Math.max(0, ...points.map(([, value]) => value));
  const top = Math.max(peak, limit ?? 0) * headroom || 1;
  const x = (at) => (width * (1 - (end - at) / span)).toFixed(1);
  const y = (value) => (height * (1 - value / top)).toFixed(1);
  const line = points.map(([at, value]) => `${x(at)} ${y(value)}`).join("L");
  const svg = h("svg.plot", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", ...props },
    h("path.area", { d: line && `M${x(points[0][0])} ${height}L${line}V${height}Z` }),
    limit > 0 && h("line.limit", { x1: 0, x2: width, y1: y(limit), y2: y(limit) }),
    h("path.line", { d: line && `M${line}h0` }));
  return { svg, span, peak };
}

/** A chart from zero up, with a dashed line at limit if there is one. format writes a value. */
export function chart(points, { label, format, limit }) {
  const { svg, span, peak } = plot(points, limit, { role: "img", "aria-label": label });
  const labels = [`${duration(span / 1000)} ago`, `peak ${format(peak)}`, "now"];
  return h("div.chart", null, svg, h("div.axis", null, labels.map((words) => h("span", null, words))));
}

/** A small chart to go beside a figure. */
export const sparkline = (points) => plot(points, undefined, { class: "spark", "aria-hidden": "true" }).svg;

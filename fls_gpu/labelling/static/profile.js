// A beam's profile with its mean, threshold and peaks.

import { $, shape } from "./core.js";

const [FAINT, TRACE, MEAN, THRESHOLD, PEAK] = ["#9aa5b4", "#e6e9ee", "#56b4e9", "#ff6b6b", "#ffb000"];

export function drawProfile(profile, beam) {
  const { trace, samples, mean, threshold, grow, peaks, ranges, unit } = profile;
  const { width, height } = $("#profile").getBoundingClientRect();
  const [left, right, top, bottom] = [42, width - 24, 28, height - 20];
  const most = Math.max(...trace, ...threshold, 1) * 1.05;
  const x = (bin) => left + ((right - left) * bin) / trace.length;
  const y = (value, limit = most) => bottom - ((bottom - top) * value) / limit;
  const line = (values, stroke, limit, more) => {
    const step = (value, bin) => (value === null ? "" : `${(values[bin - 1] ?? null) === null ? "M" : "L"}${x(bin + 0.5)} ${y(value, limit)}`);
    return shape("path", { d: values.map(step).join(""), stroke, ...more });
  };
  const text = (words, at) => shape("text", { fill: FAINT, ...at }, words);
  const automatic = grow !== null;
  const legend = text(`Beam ${beam} at ${profile.bearing.toFixed(1)}°`, { x: left, y: 17 });
  const entries = automatic
    ? [["enhanced samples, rescaled", "#6f7d90"], ["noise deviations above the background", TRACE], ["background", MEAN], ["peak threshold", THRESHOLD], ["┄ growth limit", THRESHOLD]]
    : [["intensity", TRACE], ["window mean", MEAN], ["threshold", THRESHOLD]];
  entries.push([`${peaks.length} peak${peaks.length === 1 ? "" : "s"}`, PEAK]);
  legend.append(...entries.map(([words, fill]) => shape("tspan", { fill, dx: 20 }, words)));
  const shares = [0, 0.25, 0.5, 0.75, 1];
  $("#profile").replaceChildren(
    legend,
    ...peaks.map(([start, stop]) => shape("rect", { x: x(start), y: top, width: x(stop) - x(start), height: bottom - top, fill: PEAK, opacity: 0.2 })),
    ...(automatic ? [line(samples, "#4a5868", Math.max(...samples, 1)), line(mean.map((own) => (own === null ? null : grow)), THRESHOLD, most, { "stroke-dasharray": "3 4" })] : []),
    line(trace, TRACE),
    line(mean, MEAN),
    line(threshold, THRESHOLD),
    ...peaks.map(([, , seed]) => shape("circle", { cx: x(seed + 0.5), cy: y(trace[seed]), r: 3, fill: PEAK })),
    ...shares.map((share) => text(`${+(ranges[0] + share * (ranges[1] - ranges[0])).toPrecision(3)} ${unit}`, { x: x(share * trace.length), y: height - 5, "text-anchor": "middle" })),
    ...[0, Math.floor(most / 2), Math.floor(most)].map((value) => text(`${value}${automatic ? " σ" : ""}`, { x: left - 6, y: y(value) + 4, "text-anchor": "end" })),
  );
}

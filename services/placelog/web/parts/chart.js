// Lines over time. Arrow keys or the pointer pick a bucket, whose values the legend then gives.
import { moment } from "../format.js";
import { html, useRef, useState } from "../html.js";
import { useWidth } from "./basics.js";

const HEIGHT = 170;
const [LEFT, RIGHT, TOP, BOTTOM] = [48, 8, 10, 22];
const DAY_MS = 86_400_000;
const ROUND_SPANS = [2, 10, 100, 500, 1000, 2000, 10_000, 30_000, 60_000, 120_000, 240_000, 600_000, 1_800_000, 3_600_000, 7_200_000, 14_400_000, 43_200_000, DAY_MS];

// The top of the axis: a round value whose half is round too.
function ceiling(most, isSpan, isWhole) {
  if (isSpan) return ROUND_SPANS.find((span) => span >= most) ?? 2 * DAY_MS * Math.ceil(most / (2 * DAY_MS));
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 0.02)));
  return Math.max(isWhole ? 2 : 0, [1, 2, 4, 6, 8, 10].find((digit) => digit * power >= most) * power);
}

// `buckets` have a `since` and an `until`. Each line is {name, colour, values}, with null where there is no value.
export function Chart({ title, buckets, lines, show, isSpan }) {
  const frame = useRef();
  const width = useWidth(frame);
  const [picked, setPicked] = useState(null);
  const values = lines.flatMap((line) => line.values).filter((value) => value !== null);
  const top = ceiling(Math.max(0, ...values), isSpan, values.every(Number.isInteger));
  const pitch = (width - LEFT - RIGHT) / buckets.length;
  const x = (index) => LEFT + (index + 0.5) * pitch;
  const y = (value) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - value / top);
  const path = (series) => series.map((value, index) => (value === null ? "" : `${series[index - 1] == null ? "M" : "L"}${x(index)} ${y(value)}h0`)).join("");
  const pick = (index) => setPicked(Math.max(0, Math.min(buckets.length - 1, index)));
  function onKeyDown(event) {
    const next = { ArrowLeft: picked - 1, ArrowRight: picked + 1, Home: 0, End: Infinity }[event.key];
    if (next === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    pick(next);
  }
  const point = (event) => pick(Math.floor((event.clientX - frame.current.getBoundingClientRect().left - LEFT) / pitch));
  const [start, end] = [buckets[0].since, buckets.at(-1).until];
  const short = Date.parse(end) - Date.parse(start) < 3_600_000;
  const tick = (time) => (short ? moment(time).slice(11) : moment(time).slice(5, 16));
  const bucket = buckets[picked];
  return html`<section class="card chart" aria-label=${title}>
    <header><h2>${title}</h2><div class="soft">${bucket && `${tick(bucket.since)} to ${tick(bucket.until)}`}</div></header>
    <div ref=${frame}>${width > 0 && html`<svg width=${width} height=${HEIGHT} tabindex="0" role="application" aria-label="${title}, over time. Arrow keys pick a time."
      onKeyDown=${onKeyDown} onFocus=${() => bucket || pick(Infinity)} onBlur=${() => setPicked(null)}
      onPointerMove=${point} onPointerDown=${point} onPointerLeave=${(event) => event.pointerType === "mouse" && setPicked(null)}>
      ${[0, top / 2, top].map((value) => html`<line x1=${LEFT} x2=${width - RIGHT} y1=${y(value)} y2=${y(value)} />
        <text x=${LEFT - 6} y=${y(value) + 4} text-anchor="end">${value ? show(value) : 0}</text>`)}
      <text x=${LEFT} y=${HEIGHT - 4}>${tick(start)}</text><text x=${width - RIGHT} y=${HEIGHT - 4} text-anchor="end">${tick(end)} UTC</text>
      ${bucket && html`<rect x=${x(picked) - pitch / 2} y=${TOP} width=${pitch} height=${HEIGHT - TOP - BOTTOM} />`}
      ${lines.toReversed().map((line) => html`<g class=${line.colour}><path d=${path(line.values)} />
        ${line.values.map((value, index) => value !== null && (index === picked || (line.values[index - 1] ?? line.values[index + 1]) == null) && html`<circle cx=${x(index)} cy=${y(value)} r="3" />`)}
      </g>`)}
    </svg>`}</div>
    <ul class="legend" aria-live="polite">${lines.map((line) => html`<li><span class="swatch ${line.colour}" />${line.name}
      ${bucket && html` <b>${line.values[picked] === null ? "–" : show(line.values[picked])}</b>`}</li>`)}</ul>
  </section>`;
}

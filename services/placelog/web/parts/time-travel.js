// Choosing a moment of the record: by typing it, by steps, or on a slider.
import { isoTime, moment, spanMs } from "../format.js";
import { html, useState } from "../html.js";
import { Field, withValues } from "./forms.js";

const STEPS = ["1s", "10s", "1m", "10m", "1h", "6h", "1d"];
const KEYS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10 };

export function TimeTravel({ overview, at, onChoose }) {
  const first = Math.ceil(Date.parse(overview.first_time) / 1000);
  const last = Math.max(first + 1, Math.ceil(Date.parse(overview.freshness.now) / 1000));
  const [ownStep, setStep] = useState();
  const step = ownStep ?? STEPS.findLast((one) => spanMs(one) / 1000 <= (last - first) / 100) ?? STEPS[0];
  const written = Date.parse(/:.*(Z|[+-][\d:]+)$/i.test(at) ? at : `${at}Z`); // UTC unless it says otherwise
  const chosen = spanMs(at) === null ? Math.floor(written / 1000) || last : last - spanMs(at) / 1000;
  const choose = (seconds) => onChoose(seconds >= last ? "" : isoTime(Math.max(first, Math.round(seconds)) * 1000));
  const move = (steps) => choose(chosen + (steps * spanMs(step)) / 1000);
  function onKeyDown(event) {
    if (!KEYS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(KEYS[event.key]);
  }
  const shown = at.endsWith("Z") && written ? moment(written) : at;
  return html`<form class="filters travel" onSubmit=${withValues((values) => onChoose(values.at))}>
    <${Field} label="At (UTC)" name="at" value=${shown} placeholder="now, 2h or a time" />
    <button>Go</button>
    <button type="button" aria-pressed=${!at} onClick=${() => onChoose("")}>${overview.freshness.archive ? "End" : "Live"}</button>
    <div class="steps">
      <button type="button" aria-label="Earlier" onClick=${() => move(-1)}>‹</button>
      <select aria-label="Step" value=${step} onChange=${(event) => setStep(event.target.value)}>${STEPS.map((one) => html`<option>${one}</option>`)}</select>
      <button type="button" aria-label="Later" onClick=${() => move(1)}>›</button>
    </div>
    <label class="slider"><span>Since ${moment(overview.first_time)}</span>
      <input type="range" aria-label="Time" aria-valuetext=${at ? `${moment(chosen * 1000)} UTC` : "Now"} min=${first} max=${last} value=${chosen}
        onInput=${(event) => choose(event.target.valueAsNumber)} onKeyDown=${onKeyDown} />
    </label>
  </form>`;
}

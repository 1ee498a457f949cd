import { useTabShown } from "../answer.js";
import { get } from "../api.js";
import { count, moment, resourceName } from "../format.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../html.js";
import { Answered, Empty } from "../parts/basics.js";
import { HeatMap } from "../parts/heat-map.js";
import { adjust } from "../route.js";

const NOW_EVERY_MS = 5000;
const LINK_AFTER_MS = 200; // browsers limit how often the address may change

// Each moment costs the server a restore, so one request is under way at a time and a drag skips those it has passed.
function useUsage(at) {
  const [state, setState] = useState({});
  const asking = useRef({ stop: new AbortController() }).current;
  async function refresh() {
    if (asking.busy) return;
    asking.busy = true;
    let asked;
    while (asked !== asking.wanted && !asking.stop.signal.aborted) {
      const moment = (asked = asking.wanted);
      const result = await get("usage", { at: moment }, asking.stop.signal).then((data) => ({ data }), (problem) => ({ problem }));
      setState((old) => ({ at: moment, data: old.at === moment ? old.data : undefined, ...result }));
    }
    asking.busy = false;
  }
  useEffect(() => {
    asking.wanted = at;
    refresh();
  }, [at]);
  const shown = useTabShown();
  useEffect(() => {
    const timer = shown && !at ? setInterval(refresh, NOW_EVERY_MS) : undefined;
    return () => clearInterval(timer);
  }, [at, shown]);
  useEffect(() => () => asking.stop.abort(), []);
  return { ...state, behind: state.at !== at, refresh };
}

function TimeSlider({ overview, at, shownTime, onChoose }) {
  const first = Math.ceil(Date.parse(overview.first_time) / 1000);
  const last = Math.max(first + 1, Math.ceil(Date.parse(overview.freshness.now) / 1000));
  const exact = at.endsWith("Z") ? at : shownTime; // only the server reads times such as 2h
  const chosen = (at && Math.floor(Date.parse(exact) / 1000)) || last;
  const label = chosen !== last ? `${moment(chosen * 1000)} UTC` : "Now";
  const slide = ({ target: { valueAsNumber: seconds } }) => onChoose(seconds >= last ? "" : new Date(seconds * 1000).toISOString().replace(".000", ""));
  return html`<div class="slider">
    <span class="soft">${moment(overview.first_time)}</span>
    <input type="range" aria-label="Time" aria-valuetext=${label} min=${first} max=${last} value=${chosen} onInput=${slide} />
    <b>${label}</b>
    <button aria-pressed=${!at} onClick=${() => onChoose("")}>Live</button>
  </div>`;
}

export function Nodes({ params, overview }) {
  const linked = { at: params.at ?? "", resource: params.resource ?? "", find: params.find ?? "" };
  const [choice, setChoice] = useState(linked);
  const linking = useRef({});
  useLayoutEffect(() => {
    if (JSON.stringify(linked) !== linking.current.written) setChoice(linked);
    linking.current.written = null;
  }, [JSON.stringify(linked)]);
  useLayoutEffect(() => () => clearTimeout(linking.current.timer), []);
  function choose(change) {
    const next = { ...choice, ...change };
    setChoice(next);
    clearTimeout(linking.current.timer);
    linking.current.timer = setTimeout(() => {
      linking.current.written = JSON.stringify(next);
      adjust("nodes", next);
    }, LINK_AFTER_MS);
  }

  const answer = useUsage(choice.at);
  const resources = Object.keys(answer.data?.allocatable ?? { cpu: [] });
  const resource = resources.includes(choice.resource) ? choice.resource : "cpu";
  return html`
    <div class="heading">
      <h1>Nodes</h1>
      ${answer.data && html`<span class="soft" data-behind=${String(answer.behind)}>
        ${count(answer.data.nodes.length, "node")} as of round ${answer.data.round}, ${moment(answer.data.time)} UTC${answer.behind && " · loading…"}
      </span>`}
    </div>
    <div class="filters">
      <label>Requests for<select value=${resource} onChange=${(event) => choose({ resource: event.target.value })}>
        ${resources.map((name) => html`<option value=${name}>${resourceName(name)}</option>`)}
      </select></label>
      <label>Find a node<input value=${choice.find} placeholder="part of its name" spellcheck=${false} onInput=${(event) => choose({ find: event.target.value.trim() })} /></label>
      ${overview?.first_time && html`<${TimeSlider} overview=${overview} at=${choice.at} shownTime=${answer.data?.time} onChoose=${(at) => choose({ at })} />`}
    </div>
    <${Answered} answer=${answer}>${(usage) => usage.nodes.length
      ? html`<${HeatMap} usage=${usage} resource=${resource} find=${choice.find} />`
      : html`<div class="card"><${Empty} title="No nodes">placelog knew of no node at that time.<//></div>`}
    <//>`;
}

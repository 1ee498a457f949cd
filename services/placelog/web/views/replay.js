import { post } from "../api.js";
import { count, duration, gist, moment, number, resourceName } from "../format.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../html.js";
import { Card, Empty, Failure, Field, Loading, NodeLink, PodLink, Table, withValues } from "../parts/basics.js";
import { adjust } from "../route.js";

const LONGEST_LINKED_CONFIG = 8000;
const EXAMPLE = `# Fill nodes before starting on empty ones.
strategy: MostAllocated
scores:
  NodeResourcesFit: 5
  NodeResourcesBalancedAllocation: 0
defaultSpread: []
`;

function measures({ recorded, alternative }) {
  const resources = new Set([recorded, alternative].flatMap((side) => [side.average, side.at_end].flatMap((use) => Object.keys(use.packing))));
  const wait = (name) => (side) => (side.placed || side.waits.never_ran ? side.waits[name] : null);
  return [
    ["Pods placed", (side) => side.placed],
    ["Pending at the end", (side) => side.pending],
    ["Deleted while pending", (side) => side.left_unplaced],
    ["Pods preempted", (side) => side.preemptions],
    ["Wait, median", wait("median_ms"), duration],
    ["Wait, 95th percentile", wait("p95_ms"), duration],
    ["Wait, longest", wait("longest_ms"), duration],
    ["Nodes in use, average", (side) => side.average.nodes_in_use],
    ["Nodes in use at the end", (side) => side.at_end.nodes_in_use],
    ...[...resources].sort().flatMap((name) => [
      [`${resourceName(name)} packing, average (%)`, (side) => side.average.packing[name] ?? 0],
      [`${resourceName(name)} packing at the end (%)`, (side) => side.at_end.packing[name] ?? 0],
    ]),
  ];
}

function Measure({ label, was, would, show }) {
  const change = was === null || would === null ? 0 : would - was;
  return html`<tr>
    <th scope="row">${label}</th>${[was, would].map((value) => html`<td>${value === null ? "–" : show(value)}</td>`)}
    <td>${change !== 0 && html`<b>${change > 0 ? "+" : "−"}${show(Math.abs(change))}</b>`}</td>
  </tr>`;
}

function ByQueue({ queues }) {
  const rows = [
    ["mean wait", (side) => (side.placed || side.waits.never_ran ? side.mean_wait_ms : null), duration],
    ["pending at the end", (side) => side.pending, number],
    ["pods preempted", (side) => side.preemptions, number],
  ];
  return html`<${Card} title="By queue">
    <div class="figures"><${Table} label="Queues" headers=${["Queue", "Recorded", "This config", "Change"]}>
      ${queues.flatMap((one) => rows.map(([label, read, show]) => html`
        <${Measure} label="${one.queue || "No queue"}: ${label}" was=${read(one.recorded)} would=${read(one.alternative)} show=${show} />`))}
    <//></div>
    <p class="soft">With queues, a pod that ran to its end runs for as long in the replay, whenever it starts.</p>
  <//>`;
}

function Comparison({ result }) {
  const tiles = { "pods on another node": result.moved, "on the same node": result.same, "placed only as recorded": result.only_recorded, "placed only in replay": result.only_alternative };
  const differing = result.moved + result.only_recorded + result.only_alternative;
  return html`
    <div class="tiles">${Object.entries(tiles).map(([label, pods]) => html`<div class="card"><span class="count">${number(pods)}</span> <span class="soft">${label}</span></div>`)}</div>
    <${Card} title="Side by side" aside="${moment(result.since_ms)} to ${moment(result.until_ms)} UTC">
      <div class="figures"><${Table} label="Measures" headers=${["Measure", result.shadow ? "Real scheduler" : "Recorded", "This config", "Change"]}>
        ${measures(result).map(([label, read, show = number]) => html`<${Measure} label=${label} was=${read(result.recorded)} would=${read(result.alternative)} show=${show} />`)}
      <//></div>
      <p class="soft">Arrivals and departures stay as recorded: a replay cannot know how autoscalers, controllers or run times would have responded.</p>
    <//>
    ${result.queues.length > 0 && html`<${ByQueue} queues=${result.queues} />`}
    ${differing > 0 && html`<${Card} title="Pods that differ" aside="${result.examples.length} of ${count(differing, "pod")}">
      <${Table} label="Examples" headers=${["Pod", "Was on", "Would be on"]}>
        ${result.examples.map((one) => html`<tr>
          <td><${PodLink} pod=${one.pod} uid=${one.uid} /></td>
          <td>${one.recorded ? html`<${NodeLink} node=${one.recorded} />` : "pending"}</td>
          <td>${one.alternative ? html`<${NodeLink} node=${one.alternative} />` : `pending${one.message && `: ${gist(one.message)}`}`}</td>
        </tr>`)}
      <//>
    <//>`}`;
}

// A link fills the form but does not send it, as a replay can keep the server busy for minutes.
export function Replay({ params }) {
  const [state, setState] = useState({});
  const running = useRef();
  const config = useRef();
  useEffect(() => () => running.current?.abort(), []);
  useLayoutEffect(() => {
    if (params.config) config.current.value = params.config;
  }, [params.config]);

  async function compare({ since, until }) {
    if (state.busy) return;
    const text = config.current.value;
    const unlinked = text.length > LONGEST_LINKED_CONFIG;
    adjust("replay", { since, until, config: unlinked ? "" : text });
    const { signal } = (running.current = new AbortController());
    setState({ busy: true });
    const outcome = await post("replay/compare", { since, until }, text, signal).then((result) => ({ result, unlinked }), (problem) => ({ problem }));
    setState(signal.aborted ? {} : outcome);
  }
  return html`
    <div class="heading"><h1>Replay</h1><span class="soft">What another policy would have done. Nothing in the cluster changes.</span></div>
    <div class="columns narrow-first">
      <form class="card replay" onSubmit=${withValues(compare)}>
        <label>Config<textarea ref=${config} rows="14" required spellcheck=${false} placeholder="placelog's config, a KubeSchedulerConfiguration or a Policy, as YAML or JSON" /></label>
        <div class="filters">
          <${Field} label="Since" name="since" value=${params.since} placeholder="the start, or 2h" />
          <${Field} label="Until" name="until" value=${params.until} placeholder="now" />
        </div>
        <div class="filters">
          <button class="primary" aria-disabled=${Boolean(state.busy)}>Compare</button>
          ${state.busy
            ? html`<button type="button" onClick=${() => running.current.abort()}>Cancel</button>`
            : html`<button type="button" onClick=${() => (config.current.value = EXAMPLE)}>Use an example</button>`}
        </div>
        ${state.unlinked && html`<p class="soft">This config is too long to be part of the page's link.</p>`}
      </form>
      <div>
        ${state.problem ? html`<${Failure} problem=${state.problem} />`
          : state.result ? html`<${Comparison} result=${state.result} />`
          : state.busy ? html`<${Loading} text="Replaying. A long range can take minutes…" />`
          : html`<div class="card"><${Empty} title="Try a policy on real history">Paste a config and press Compare. The recorded pods arrive and leave as they did, and are placed again.<//></div>`}
      </div>
    </div>`;
}

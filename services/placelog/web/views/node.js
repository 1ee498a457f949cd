import { useAnswer } from "../answer.js";
import { amount, count, moment, number, resourceName } from "../format.js";
import { html } from "../html.js";
import { Answered, Badge, Card, Empty, Notes, PodLink, WorkloadLink } from "../parts/basics.js";
import { Filters } from "../parts/forms.js";
import { Amounts, stateOf } from "../parts/node-use.js";
import { Table } from "../parts/table.js";
import { Timeline } from "../parts/timeline.js";
import { link } from "../route.js";

const FIRST_EVENTS = 100;
const MOST_EVENTS = 1000;

function Chips({ texts }) {
  return texts.length ? html`<ul class="chips">${texts.map((text) => html`<li><code>${text}</code></li>`)}</ul>` : html`<p class="soft">None.</p>`;
}

function State({ state }) {
  const request = (name) => [resourceName(name), (pod) => (pod.requests[name] ? amount(name, pod.requests[name]) : "–"), "figure", (pod) => pod.requests[name] ?? 0];
  return html`
    ${state.partial && html`<${Notes} notes=${["Only the pods that you may see are listed and counted, so the node may be fuller."]} />`}
    <${Card} title="Requests" aside="as of ${moment(state.time)} UTC"><${Amounts} nodes=${[state]} /><//>
    <${Card} title="Pods" aside=${count(state.pods.length, "pod")}>${state.pods.length > 0
      ? html`<${Table} label="Pods" rows=${state.pods} first=${25} order="-CPU" columns=${[
          ["Pod", (pod) => html`<${PodLink} ...${pod} /> ${pod.state !== "bound" && html`<${Badge} name=${pod.state} />`}`, "", (pod) => pod.pod],
          ["Workload", (pod) => pod.workload && html`<${WorkloadLink} ...${pod} />`, "", (pod) => pod.workload],
          ["Priority", (pod) => number(pod.priority), "figure", (pod) => pod.priority],
          ...Object.keys(state.requested).filter((name) => name !== "pods").map(request),
        ]} />`
      : html`<p class="soft">None.</p>`}<//>
    <${Card} title="Taints"><${Chips} texts=${state.taints} /><//>
    <${Card} title="Labels"><${Chips} texts=${Object.entries(state.labels).map((pair) => pair.join("="))} /><//>`;
}

export function NodePage({ params }) {
  const { name, at, since, all } = params;
  const state = useAnswer("node", { node: name, at }, at ? 0 : 5000);
  const timeline = useAnswer("timeline/node", { node: name, since, limit: all ? MOST_EVENTS : FIRST_EVENTS }, 5000);
  const older = all
    ? html`<p class="soft">These are the latest ${number(MOST_EVENTS)} events. The node's decisions and changes go further back.</p>`
    : html`<a class="button" href=${link("node", { ...params, all: 1 })}>Show older events</a>`;
  const unknown = [state, timeline].every((answer) => [403, 404].includes(answer.problem?.status));
  return html`
    <div class="heading">
      <h1><span class="soft">node </span>${name}</h1>
      ${state.data && html`<${Badge} name=${stateOf(state.data.taints, state.data.cordoned)} />`}
      ${!unknown && html`<div class="end actions">
        <a class="button" href=${link("decisions", { node: name })}>Its decisions</a>
        <a class="button" href=${link("nodes", { at, node: name })}>Show on the map</a>
        <a class="button" href=${link("whatif", { ask: "drain", nodes: name, at })}>Try a drain</a>
      </div>`}
    </div>
    ${unknown ? html`<${Answered} answer=${timeline} />` : html`<div class="columns">
      <div>
        ${at && html`<p class="notice plain"><span>This is the node as it was. <a href=${link("node", { name, since })}>See the latest</a>.</span></p>`}
        ${state.problem?.status === 404
          ? html`<${Empty} title="Not in the cluster">Its timeline says when it came and went.<//>`
          : html`<${Answered} answer=${state}>${(data) => html`<${State} state=${data} />`}<//>`}
      </div>
      <${Card} title="Timeline" aside="newest first, UTC">
        <${Filters} view="node" params=${params} kept=${{ name, at }} fields=${[["Since", "since", "2h"]]} />
        <${Answered} answer=${timeline}>${({ events, truncated }) => html`
          ${events.length ? html`<${Timeline} events=${events.toReversed()} ofNode />` : html`<p class="soft">Nothing happened on this node in that time.</p>`}
          ${truncated && older}`}<//>
      <//>
    </div>`}`;
}

import { useAnswer } from "../answer.js";
import { amount, count, moment, number, percent, resourceName } from "../format.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../html.js";
import { Answered, Badge, Card, Empty, NodeLink, Notes, toneOf } from "../parts/basics.js";
import { HeatMap } from "../parts/heat-map.js";
import { Amounts, nodesOf, shareOf, STATES, sum } from "../parts/node-use.js";
import { Table } from "../parts/table.js";
import { TimeTravel } from "../parts/time-travel.js";
import { adjust, askAgain, go } from "../route.js";

const NOW_EVERY_MS = 5000;
const LINK_AFTER_MS = 200; // browsers limit how often the address may change

// Each moment costs the server a restore, so one request is under way at a time and a drag skips those it has passed.
function useUsage(at) {
  const [asked, setAsked] = useState(at);
  const answer = useAnswer("usage", { at: asked }, asked ? 0 : NOW_EVERY_MS);
  const settled = useRef(answer);
  const answered = Boolean(answer.data || answer.problem);
  if (answered) settled.current = answer;
  useLayoutEffect(() => {
    if (answered) setAsked(at);
  }, [at, answered]);
  return { ...settled.current, behind: !answered || asked !== at };
}

// The choice takes effect at once, and reaches the address a moment later.
function useChoice(params) {
  const linked = Object.fromEntries(["at", "resource", "find", "node", "order"].map((name) => [name, params[name] ?? ""]));
  const [choice, setChoice] = useState(linked);
  const linking = useRef({}).current;
  useLayoutEffect(() => {
    if (JSON.stringify(linked) !== linking.written) setChoice(linked);
    linking.written = null;
  }, [JSON.stringify(linked)]);
  useLayoutEffect(() => () => clearTimeout(linking.timer), []);
  function choose(change) {
    const next = { ...choice, ...change };
    setChoice(next);
    clearTimeout(linking.timer);
    linking.timer = setTimeout(() => {
      linking.written = JSON.stringify(next);
      adjust("nodes", next);
    }, LINK_AFTER_MS);
  }
  return [choice, choose];
}

// Room on a node that keeps pods out is no use to most pods, so it is counted apart.
function WholeCluster({ nodes }) {
  const groups = STATES.map((state) => [state, nodes.filter((node) => node.state === state)]).filter(([, members]) => members.length);
  const free = (members, resource) => sum(members, (node) => Math.max(0, node.allocatable[resource] - node.requested[resource]));
  function room(resource) {
    const open = free(nodes.filter((node) => node.state === "open"), resource);
    const closed = free(nodes, resource) - open;
    return html`<span><b>${amount(resource, open)} free</b>${closed > 0 && html`<span class="soft">, and ${amount(resource, closed)} on marked nodes</span>`}</span>`;
  }
  const counts = groups.map(([state, members]) => html`<span class="badge ${toneOf(state)}">${number(members.length)} ${state}</span>`);
  return html`<${Card} title="Whole cluster" aside=${html`<div class="actions">${counts}</div>`}><${Amounts} nodes=${nodes} more=${room} /><//>`;
}

function Cluster({ usage, resource, choice, choose }) {
  const { at, order } = choice;
  const find = choice.find.toLowerCase();
  const nodes = useMemo(() => nodesOf(usage), [usage]);
  const found = useMemo(() => nodes.filter((node) => node.name.toLowerCase().includes(find)), [nodes, find]);
  const [pointed, setPointed] = useState();
  const named = (name) => nodes.find((node) => node.name.toLowerCase() === name?.toLowerCase());
  const marked = named(pointed) ?? named(choice.node) ?? (find ? named(find) ?? found[0] : undefined);
  const share = (name) => [resourceName(name), (node) => percent(shareOf([node], name)), "figure", (node) => shareOf([node], name) ?? -1];
  const table = useMemo(() => html`<${Table} label="Nodes" rows=${found} first=${25} order=${order || `-${resourceName(resource)}`}
    onOrder=${(next) => choose({ order: next })} attributes=${(node) => ({ onPointerEnter: () => setPointed(node.name), onPointerLeave: () => setPointed() })}
    columns=${[
      ["Node", (node) => html`<${NodeLink} node=${node.name} at=${at} />`, "", (node) => node.name],
      ["Zone", (node) => node.zone, "soft whole", (node) => node.zone],
      ["State", (node) => node.state !== "open" && html`<${Badge} name=${node.state} />`, "", (node) => STATES.indexOf(node.state)],
      ...[...new Set(["cpu", "memory", resource])].map(share),
    ]} />`, [found, resource, choice]);
  return html`
    ${usage.partial && html`<${Notes} notes=${["Only the pods that you may see are counted, so the nodes may be fuller."]} />`}
    <${WholeCluster} nodes=${nodes} />
    <div class="columns halves">
      <div class="card">
        <section class="selected" aria-label="Selected node" aria-live="polite">
          ${marked
            ? html`<h2><${NodeLink} node=${marked.name} at=${at} /></h2>
                <div class="soft">${marked.state !== "open" && html`<${Badge} name=${marked.state} /> `}
                  ${amount(resource, marked.requested[resource])} of ${amount(resource, marked.allocatable[resource])} ${resourceName(resource)} ${marked.taints.length > 0 && `· ${marked.taints.join(", ")}`}
                </div>`
            : html`<div class="soft">${find ? "No node's name contains that." : choice.node ? `There was no node ${choice.node} at that time.` : "Point at a node, or use the arrow keys. Click or press Enter to open it."}</div>`}
        </section>
        <${HeatMap} nodes=${nodes} resource=${resource} found=${found} marked=${marked?.name} onPoint=${setPointed}
          onChoose=${(node) => [setPointed(), choose({ node })]} onOpen=${(name) => name && go("node", { name, at })} />
      </div>
      <div class="card flush">${table}</div>
    </div>`;
}

export function Nodes({ params, overview }) {
  const [choice, choose] = useChoice(params);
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
    <div class="toolbar">
      <div class="filters">
        <label>Requests for<select value=${resource} onChange=${(event) => choose({ resource: event.target.value })}>
          ${resources.map((name) => html`<option value=${name}>${resourceName(name)}</option>`)}
        </select></label>
        <label>Find a node<input value=${choice.find} placeholder="part of its name" spellcheck=${false} autocapitalize="off"
          onInput=${(event) => choose({ find: event.target.value.trim(), node: "" })} /></label>
      </div>
      ${overview?.first_time && html`<${TimeTravel} overview=${overview} at=${choice.at} onChoose=${(at) => (at === choice.at ? askAgain() : choose({ at }))} />`}
    </div>
    <${Answered} answer=${answer}>${(usage) => usage.nodes.length
      ? html`<${Cluster} ...${{ usage, resource, choice, choose }} />`
      : html`<${Empty} title="No nodes">placelog knew of no node at that time.<//>`}
    <//>`;
}

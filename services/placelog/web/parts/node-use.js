// The nodes of a /usage answer, one object each, and what they add up to.
import { amount, percent, resourceName } from "../format.js";
import { html } from "../html.js";
import { Meter } from "./basics.js";

export const STATES = ["open", "tainted", "cordoned", "not ready"];
const NOT_READY = /^node\.kubernetes\.io\/(not-ready|unreachable)[=:]/;

export const stateOf = (taints, cordoned) => {
  const hard = taints.filter((taint) => !taint.endsWith(":PreferNoSchedule"));
  return hard.some((taint) => NOT_READY.test(taint)) ? "not ready" : cordoned ? "cordoned" : hard.length ? "tainted" : "open";
};

export function nodesOf(usage) {
  const cordoned = new Set(usage.cordoned);
  const of = (columns, at) => Object.fromEntries(Object.entries(columns).map(([resource, column]) => [resource, column[at]]));
  return usage.nodes.map((name, at) => ({
    id: name,
    name,
    zone: usage.zones[at],
    taints: usage.taints[at],
    state: stateOf(usage.taints[at], cordoned.has(at)),
    allocatable: of(usage.allocatable, at),
    requested: of(usage.requested, at),
  }));
}

export const sum = (nodes, read) => nodes.reduce((total, node) => total + read(node), 0);

// The part of a resource that is requested on these nodes; null if they have none of it.
export function shareOf(nodes, resource) {
  const has = sum(nodes, (node) => node.allocatable[resource]);
  return has ? sum(nodes, (node) => node.requested[resource]) / has : null;
}

// `more(resource)` adds a line to each.
export function Amounts({ nodes, more }) {
  return html`<div class="amounts">${Object.keys(nodes[0].allocatable).map((resource) => {
    const total = (side) => amount(resource, sum(nodes, (node) => node[side][resource]));
    const share = shareOf(nodes, resource);
    return share !== null && html`<div class="amount">
      <b>${resourceName(resource)}</b><span>${percent(share)}</span>
      <${Meter} share=${share} />
      <span class="soft">${total("requested")} of ${total("allocatable")}</span>
      ${more?.(resource)}
    </div>`;
  })}</div>`;
}

import { useAnswer } from "../answer.js";
import { amount, amounts, count, duration, moment, number, resourceName } from "../format.js";
import { html } from "../html.js";
import { Answered, Badge, Card, Empty, Notes, PodLink, Time } from "../parts/basics.js";
import { Table } from "../parts/table.js";
import { link } from "../route.js";

const MOST_JOBS = 1000;

function Job({ job }) {
  if (!job.pod) return html`<span class="soft">a ${job.gang ? "gang" : "pod"} of another namespace</span>`;
  return html`<${PodLink} pod=${job.pod} uid=${job.uid} text=${job.name} /> ${job.gang && html`<${Badge} name="gang" />`}`;
}

// Use within the guarantee, then what is borrowed, on a scale that ends at the limit if there is one.
function Quota({ queue, resource }) {
  const [guarantee, limit, used = 0, borrowed = 0] = [queue.guarantee, queue.limit, queue.used, queue.borrowed].map((one) => one[resource]);
  const scale = Math.max(1, used, guarantee ?? 0, limit ?? 0);
  const width = (value) => `${(100 * value) / scale}%`;
  const terms = Object.entries({ guaranteed: guarantee, limit, borrowed: borrowed || undefined }).filter(([, value]) => value !== undefined);
  return html`<div class="amount">
    <b>${resourceName(resource)}</b><span>${amount(resource, used)} used</span>
    <span class="quota" aria-hidden="true">
      <span class="series-1" style=${{ width: width(used - borrowed) }} /><span class="series-3" style=${{ width: width(borrowed) }} />
      ${guarantee > 0 && html`<i style=${{ left: width(guarantee) }} />`}
    </span>
    <span class="soft">${terms.map(([term, value]) => `${term} ${amount(resource, value)}`).join(" · ") || "no quota"}</span>
  </div>`;
}

const start = ({ expected_start: expected }) => (!expected ? "unknown" : expected.in_ms ? `in about ${duration(Math.max(expected.in_ms, 1000))}` : "due now");

function Queue({ queue, depth, resources, whole }) {
  const waiting = queue.waiting ? `${count(queue.waiting, "job")} waiting, the longest for ${duration(queue.oldest_wait_ms)}` : "nothing waits";
  const facts = [queue.namespaces.length && `for ${queue.namespaces.join(", ")}`, `weight ${queue.weight}`, queue.turn && `turn ${queue.turn}`, waiting];
  const own = resources.filter((name) => [queue.guarantee, queue.limit, queue.used].some((one) => name in one));
  return html`<section class="card queue" aria-label="Queue ${queue.name}" style=${{ "--depth": depth }}>
    <header><h2><a href=${link("queues", { name: queue.name })}>${queue.name}</a></h2><div class="soft">${facts.filter(Boolean).join(" · ")}</div></header>
    <div class="amounts">${own.map((resource) => html`<${Quota} queue=${queue} resource=${resource} />`)}</div>
    ${queue.line.length > 0 && html`<${Table} label="Line" rows=${queue.line} first=${50} columns=${[
      ["Place", (one) => one.place, "narrow"],
      ["Job", (one) => html`<${Job} job=${one.job} />`, "title"],
      ["Pods", (one) => number(one.needs.pods), "narrow"],
      ["Priority", (one) => number(one.priority), "narrow"],
      ["Waited", (one) => duration(one.for_ms), "narrow"],
      whole && ["Estimated start", start],
      ["Needs", (one) => amounts(one.needs)],
    ]} />`}
    ${!whole && queue.turn > 0 && html`<a class="button more" href=${link("queues", { name: queue.name })}>Whole line, with estimated starts</a>`}
  </section>`;
}

function Tree({ answer: { queues, holds, unqueued }, name }) {
  const named = new Set(queues.flatMap((queue) => Object.keys({ ...queue.guarantee, ...queue.limit })));
  const resources = named.size ? [...named].sort() : ["cpu", "memory"];
  const depths = new Map();
  for (const queue of queues) depths.set(queue.name, (depths.get(queue.parent) ?? -1) + 1);
  return html`
    ${!queues.length && html`<${Empty} title="The config has no queues">Pods go by priority and age alone.<//>`}
    ${queues.length > 0 && unqueued > 0 && !name && html`<${Notes} notes=${[`Waiting in no queue, and so ahead of them all: ${count(unqueued, "job")}.`]} />`}
    ${queues.map((queue) => html`<${Queue} key=${queue.name} queue=${queue} depth=${depths.get(queue.name)} resources=${resources} whole=${Boolean(name)} />`)}
    ${holds.length > 0 && html`<${Card} title="Room held for waiting jobs"><${Table} label="Holds" rows=${holds} columns=${[
      ["For", (one) => html`<${Job} job=${one.job} />`],
      ["Queue", (one) => one.job.queue],
      ["Held", (one) => (one.node_count ? `${amounts(one.room)} on ${count(one.node_count, "node")}` : `${amounts(one.quota)} of its queue's limit`)],
      ["Free already", (one) => amounts(one.free)],
      ["Against", (one) => (one.against_equals ? "equal and lower priorities" : "lower priorities")],
      ["Until (UTC)", (one) => html`<${Time} at=${one.until} />`, "soft"],
    ]} /><//>`}`;
}

export function Queues({ params: { name } }) {
  const answer = useAnswer("queues", { name, limit: MOST_JOBS }, name ? 15_000 : 5000);
  return html`
    <div class="heading">
      <h1>Queues</h1>
      ${answer.data && html`<span class="soft">Who has how much, and who is next, as of ${moment(answer.data.time)} UTC.</span>`}
      <div class="end actions">
        ${name && html`<a class="button" href=${link("queues")}>All queues</a>`}
        <a class="button" href=${link("stats", { by: "queue" })}>Over time</a>
      </div>
    </div>
    <${Answered} answer=${answer}>${(data) => html`<${Tree} answer=${data} name=${name} />`}<//>`;
}

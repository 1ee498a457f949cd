import { post } from "../api.js";
import { count, duration, gist, moment, number, resourceName } from "../format.js";
import { html } from "../html.js";
import { Card, Empty, NodeLink, Notes, PodLink, Tiles } from "../parts/basics.js";
import { Field } from "../parts/forms.js";
import { Table } from "../parts/table.js";
import { Trial } from "../parts/trial.js";

const MOST_OF_A_KIND = 1000;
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
  ].map(([label, read, show = number]) => ({ label, show, was: read(recorded), would: read(alternative) }));
}

const queueMeasures = ({ queue, recorded, alternative }) => [
  ["mean wait", (side) => (side.placed || side.waits.never_ran ? side.mean_wait_ms : null), duration],
  ["pending at the end", (side) => side.pending],
  ["pods preempted", (side) => side.preemptions],
].map(([label, read, show = number]) => ({ label: `${queue || "No queue"}: ${label}`, show, was: read(recorded), would: read(alternative) }));

function change({ was, would, show }) {
  return was !== null && would !== null && was !== would && html`<b>${would > was ? "+" : "−"}${show(Math.abs(would - was))}</b>`;
}

function Comparison({ result, old }) {
  const differing = result.moved + result.only_recorded + result.only_alternative;
  const unlisted = differing - result.examples.length;
  const side = (name) => (row) => (row[name] === null ? "–" : row.show(row[name]));
  const columns = [
    ["Measure", (row) => row.label],
    [result.shadow ? "Real scheduler" : "Recorded", side("was"), "figure"],
    [old ? "Earlier config" : "This config", side("would"), "figure"],
    ["Change", change, "figure"],
  ];
  return html`
    <section class="card summary busy" aria-label="Conclusion">
      ${result.conclusion.split(/ (?=Worse:)/).map((text) => html`<p class="lead">${text}</p>`)}
      <${Notes} notes=${result.warnings} tone="warn" />
      <p class="soft">Arrivals and departures stay as recorded: a replay cannot know how autoscalers, controllers or run times would have responded.</p>
    </section>
    <${Card} title="Side by side" aside="${moment(result.since_ms)} to ${moment(result.until_ms)} UTC">
      <${Table} label="Measures" columns=${columns} rows=${measures(result)} />
      ${result.recorded.waits.never_ran + result.alternative.waits.never_ran > 0 && html`<p class="soft">Waits are lower bounds, as they count pods that never ran.</p>`}
    <//>
    ${result.queues.length > 0 && html`<${Card} title="By queue">
      <${Table} label="Queues" columns=${columns} rows=${result.queues.flatMap(queueMeasures)} />
      <p class="soft">With queues, a pod that ran to its end runs for as long in the replay, whenever it starts.</p>
    <//>`}
    <${Tiles} figures=${{
      "on another node": number(result.moved),
      "on the same node": number(result.same),
      "placed only as recorded": number(result.only_recorded),
      "placed only in replay": number(result.only_alternative),
    }} />
    ${differing > 0 && html`<${Card} title="Pods that differ" aside=${count(differing, "pod")}>
      <${Table} label="Pods that differ" rows=${result.examples} columns=${[
        ["Pod", (one) => html`<${PodLink} ...${one} />`, "", (one) => one.pod],
        ["Was on", (one) => (one.recorded ? html`<${NodeLink} node=${one.recorded} />` : "pending"), "", (one) => one.recorded],
        ["Would be on", (one) => (one.alternative ? html`<${NodeLink} node=${one.alternative} />` : `pending${one.message && `: ${gist(one.message)}`}`), "", (one) => one.alternative],
      ]} />
      ${unlisted > 0 && html`<p class="soft">Shorten the range, or run <code>placelog replay --examples</code>, for the other ${number(unlisted)}.</p>`}
    <//>`}`;
}

const fields = (draft) => html`
  <${Field} label="Config" name="config" value=${draft.config} rows="14" required placeholder="placelog's config, a KubeSchedulerConfiguration or a Policy, as YAML or JSON" />
  <div class="filters">
    <${Field} label="Since" name="since" value=${draft.since} placeholder="the start, or 2h" />
    <${Field} label="Until" name="until" value=${draft.until} placeholder="now" />
  </div>`;

const compare = ({ config, since, until }, signal) => post("replay/compare", { since, until, examples: MOST_OF_A_KIND }, config, signal);

export function Replay({ params }) {
  const intro = html`<${Empty} title="Try a policy on real history">Paste a config and press Compare. The recorded pods arrive and leave as they did, and are placed again.<//>`;
  return html`
    <div class="heading"><h1>Replay</h1><span class="soft">What another policy would have done. Nothing in the cluster changes.</span></div>
    <${Trial} view="replay" params=${params} fields=${fields} text="config" example=${EXAMPLE} button="Compare" send=${compare}
      waiting="Replaying. A long range can take minutes…" intro=${intro}>
      ${(result, old) => html`<${Comparison} result=${result} old=${old} />`}
    <//>`;
}

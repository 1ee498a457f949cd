import { useAnswer } from "../answer.js";
import { count, duration, moment, number } from "../format.js";
import { html } from "../html.js";
import { Answered, Card, Empty, Meter, Notes, Tiles } from "../parts/basics.js";
import { Chart } from "../parts/chart.js";
import { Filters, FixedLink } from "../parts/forms.js";
import { Table } from "../parts/table.js";
import { link, splitPod } from "../route.js";

const LINES = 6;
const GROUPINGS = { namespace: "Namespace", workload: "Workload", queue: "Queue" };
const FIELDS = [["Namespace", "namespace", "all"], ["Since", "since", "24h"], ["Until", "until", "now"], ["Step", "step", "auto, or 1h"], ["First by", "sort", "cpu", ["gpu", "wait", "waiting", "preempted"]]];
const wait = (ms) => (ms === null ? "–" : duration(ms));
// The first and last buckets are shorter than the rest, so hours are drawn as a rate, under the last title.
const MEASURES = [
  ["Wait, p50", "wait_p50_ms", wait],
  ["Wait, p99", "wait_p99_ms", wait],
  ["Still waiting", "waiting", number],
  ["CPU-hours", "cpu_hours", number, "CPUs requested, on average"],
  ["GPU-hours", "gpu_hours", number, "GPUs requested, on average"],
  ["Preempted", "preempted", number],
];

const hoursOf = ({ since, until }) => Math.max(1, Date.parse(until) - Date.parse(since)) / 3_600_000;
const nameOf = (group) => (group.name.endsWith("/") ? `${group.name} (no workload)` : group.name || "(no queue)");

function target(group, params) {
  if (params.by === "queue") return group.name && link("queues", { name: group.name });
  if (params.by !== "workload") return link("stats", { ...params, by: "workload", namespace: group.name });
  return !group.name.endsWith("/") && link("workload", splitPod(group.name));
}

function Report({ stats: { by, total, groups, more_groups: more, notes }, params }) {
  if (!groups.length) return html`<${Notes} notes=${notes} /><${Empty} title="No pod waited or ran in that time">Try another range or namespace.<//>`;
  const colours = new Map(groups.slice(0, LINES).map((group, index) => [group, `series-${index + 1}`]));
  const lines = (read) => [...colours].map(([group, colour]) => ({ name: nameOf(group), colour, values: group.series.map(read) }));
  const named = (group) => html`<span class="swatch ${colours.get(group)}" /><${target(group, params) ? "a" : "span"} href=${target(group, params) || null}>${nameOf(group)}<//>`;
  const figure = ([label, key, show]) => [label, (group) => show(group.figures[key]), "figure", (group) => group.figures[key] ?? -1];
  return html`
    <${Notes} notes=${notes} />
    <${Tiles} figures=${Object.fromEntries(MEASURES.map(([label, key, show]) => [label, show(total.figures[key])]))} />
    <div class="charts">${MEASURES.filter(([, key]) => total.series.some((one) => one[key])).map(([title, key, show, rate]) => html`
      <${Chart} key=${key} title=${rate ?? title} buckets=${total.series} lines=${lines((one) => (rate ? one[key] / hoursOf(one) : one[key]))} show=${show} isSpan=${show === wait} />`)}
    </div>
    <${Card} title="By ${by}" aside=${groups.length > LINES && `the charts show the first ${LINES}`}>
      <${Table} label="By ${by}" rows=${groups} columns=${[
        [GROUPINGS[by], named, "detail title", nameOf], figure(["Pods", "pods", number]), ...MEASURES.map(figure), ["Commonest cause", (group) => group.causes[0]?.cause, "detail soft"],
      ]} />
      <p class="soft">Waits count the pods that still wait, up to the end of the range.${more > 0 && ` Not listed: ${count(more, `more ${by}`)}.`}</p>
    <//>
    ${total.causes.length > 0 && html`<${Card} title="Why pods were pending"><${Table} label="Causes" rows=${total.causes} first=${10} columns=${[
      ["Pods", (one) => html`<${Meter} share=${one.pods / total.causes[0].pods} />${number(one.pods)}`, "share"],
      ["Cause", (one) => one.cause, "title"],
    ]} /><//>`}`;
}

export function Stats({ params, now }) {
  const { by = "namespace", namespace, since, until, step, sort } = params;
  const answer = useAnswer("stats", { by, namespace, since, until, step, sort, limit: 200 }, until ? 0 : 30_000);
  return html`
    <div class="heading">
      <h1>Stats</h1>
      ${answer.data && html`<span class="soft">${moment(answer.data.since)} to ${moment(answer.data.until)} UTC, in steps of ${duration(answer.data.step_ms)}</span>`}
      <div class="end actions"><${FixedLink} view="stats" params=${params} now=${now} since=${since ?? "24h"} /></div>
    </div>
    <div class="toolbar">
      <nav class="segments" aria-label="Group by">
        ${Object.entries(GROUPINGS).map(([key, label]) => html`<a href=${link("stats", { ...params, by: key })} aria-current=${key === by ? "page" : null}>${label}</a>`)}
      </nav>
      <${Filters} view="stats" params=${params} kept=${{ by: params.by }} fields=${FIELDS} />
    </div>
    <${Answered} answer=${answer}>${(stats) => html`<${Report} stats=${stats} params=${params} />`}<//>`;
}

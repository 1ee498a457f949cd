import { useAnswer, useTabShown } from "../answer.js";
import { followDecisions, get } from "../api.js";
import { count, gist, moment } from "../format.js";
import { html, useEffect, useState } from "../html.js";
import { Answered, Badge, Empty, NodeLink, PodLink, Time, WorkloadLink } from "../parts/basics.js";
import { Filters, FixedLink } from "../parts/forms.js";
import { Table } from "../parts/table.js";
import { adjust, go, link } from "../route.js";

const PAGE = 50;
const OUTCOMES = ["bound", "binding", "pending", "preempting", "gated", "error", "refused", "rejected", "withdrawn", "superseded", "gone", "external", "limited", "advised", "scaling", "shadow"];
const FIELDS = [
  ["Namespace", "namespace", "all"], ["Pod", "search", "any part"], ["Workload", "workload", "deploy/web"], ["Labels", "selector", "app=web"],
  ["Node", "node", "all"], ["Outcome", "outcome", "any", OUTCOMES], ["Since", "since", "2h"], ["Until", "until", "now"],
];

function detail(row) {
  const text = row.outcome_message || gist(row.message);
  return html`<${NodeLink} node=${row.node} />${text && html`<div>${text}
    ${row.repeats > 0 && html` <span class="soft">(tried ${count(row.repeats + 1, "time")}, last at ${moment(row.last_tried)})</span>`}</div>`}`;
}

const COLUMNS = [
  ["Time (UTC)", (row) => html`<${Time} at=${row.time} />`, "soft"],
  ["Pod", (row) => html`<${PodLink} pod=${row.pod} uid=${row.uid} decision=${row.id} />`, "title"],
  ["Outcome", (row) => html`<${Badge} name=${row.outcome} />`],
  ["Node, or why none", detail, "detail"],
  ["Workload", (row) => row.workload && html`<${WorkloadLink} ...${row} />`],
];

function None({ filters: { since, until, ...others }, before }) {
  if (since || until) {
    return html`<${Empty} title="No decision matches in that time">Nothing that matches was decided or retried then. <a href=${link("decisions", others)}>Search all times</a>.<//>`;
  }
  if (before || Object.values(others).some(Boolean)) return html`<${Empty} title="No decision matches">A namespace, a workload or a node must be named in full.<//>`;
  return html`<${Empty} title="No decisions yet">They appear here as soon as a pod names placelog in its <code>spec.schedulerName</code>.<//>`;
}

export function Decisions({ params, overview, reachable, now }) {
  const { namespace, name, search, workload, selector, node, outcome, since, until, before } = params;
  const subject = { namespace, name, search, workload, selector, node };
  const filters = { ...subject, outcome, since, until };
  const [connected, setConnected] = useState(false);
  const [unsettled, setUnsettled] = useState(false);
  const growing = !until && !overview?.freshness.archive;
  const live = growing && !before;

  // The stream tells of new decisions only. Reading the page again also brings the outcomes that settled since.
  const answer = useAnswer("history", { ...filters, before, limit: PAGE }, live ? (unsettled ? 1000 : connected ? 15_000 : 3000) : 0);
  useEffect(() => setUnsettled(Boolean(answer.data?.rows.some((row) => row.outcome === "binding"))));
  const following = useTabShown() && live && reachable && Boolean(answer.data); // a browser has only six connections for all its tabs
  useEffect(() => {
    const stop = new AbortController();
    if (following) followDecisions(subject, stop.signal, answer.refresh, setConnected);
    else setConnected(false);
    return () => stop.abort();
  }, [following, JSON.stringify(subject)]);

  // A pause is a place in the record, so that Back and a link both return to it.
  const pause = () => adjust("decisions", { ...filters, before: before ? "" : (answer.data?.rows[0]?.seq ?? 0) + 1 });
  async function newer() {
    const page = await get("history", { ...filters, after: before - 1, limit: PAGE }, new AbortController().signal).catch(answer.refresh);
    if (page) go("decisions", { ...filters, before: page.next && page.next + 1 });
  }
  return html`
    <div class="heading">
      <h1>Decisions</h1>
      ${growing && html`<${Badge} name=${before ? "paused" : connected ? "live" : "not live"} />`}
      <div class="end actions">
        <${FixedLink} view="decisions" params=${params} now=${now} />
        ${growing && html`<button onClick=${pause}>${before ? "Resume" : "Pause"}</button>`}
      </div>
    </div>
    <${Filters} view="decisions" params=${params} button="Search" fields=${name ? FIELDS.with(1, ["Pod", "name", "whole name"]) : FIELDS} />
    <${Answered} answer=${answer}>${({ rows, next }) => html`
      ${rows.length
        ? html`<div class="card flush"><${Table} label="Decisions" columns=${COLUMNS} rows=${rows} /></div>`
        : html`<${None} filters=${filters} before=${before} />`}
      <nav class="actions" aria-label="Pages">
        ${before && html`<a class="button" href=${link("decisions", filters)}>Newest</a><button onClick=${newer}>Newer</button>`}
        ${next !== null && html`<a class="button" href=${link("decisions", { ...filters, before: next })}>Older</a>`}
      </nav>`}<//>`;
}

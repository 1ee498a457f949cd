import { useAnswer, useTabShown } from "../answer.js";
import { followDecisions } from "../api.js";
import { count, gist } from "../format.js";
import { html, useEffect, useState } from "../html.js";
import { Answered, Badge, Empty, Field, NodeLink, PodLink, Table, Time, withValues } from "../parts/basics.js";
import { go, link, splitPod } from "../route.js";

const PAGE = 50;
const OUTCOMES = ["bound", "binding", "pending", "preempting", "gated", "error", "refused", "rejected", "withdrawn", "superseded", "gone", "external", "limited", "advised", "scaling", "shadow"];

function Filters({ params, filtered }) {
  function search(values) {
    const { namespace, name } = splitPod(values.name);
    go("decisions", { ...values, name, namespace: namespace || values.namespace });
  }
  const field = (label, name, placeholder) => html`<${Field} label=${label} name=${name} value=${params[name]} placeholder=${placeholder} />`;
  return html`<form class="filters" aria-label="Search decisions" onSubmit=${withValues(search)}>
    ${field("Namespace", "namespace", "all")} ${field("Pod", "name", "whole name")} ${field("Workload", "workload", "deploy/web")}
    ${field("Labels", "selector", "app=web")} ${field("Node", "node", "all")}
    <${Field} label="Outcome" name="outcome" value=${params.outcome} placeholder="any" choices=${OUTCOMES} />
    ${field("Since", "since", "2h")} ${field("Until", "until", "now")}
    <button class="primary">Search</button>
    ${filtered && html`<a class="button" href=${link("decisions")}>Clear</a>`}
  </form>`;
}

function Row({ row }) {
  const detail = row.outcome_message || gist(row.message);
  return html`<tr>
    <td class="soft"><${Time} at=${row.time} /></td>
    <td><${PodLink} pod=${row.pod} uid=${row.uid} decision=${row.id} /></td>
    <td><${Badge} name=${row.outcome} /></td>
    <td><${NodeLink} node=${row.node} /></td>
    <td>${row.workload && html`<a class="soft name" href=${link("decisions", { namespace: splitPod(row.pod).namespace, workload: row.workload })}>${row.workload}</a>`}</td>
    <td class="detail">${detail} ${row.repeats > 0 && html`<span class="soft">(tried ${count(row.repeats + 1, "time")})</span>`}</td>
  </tr>`;
}

export function Decisions({ params }) {
  const { namespace, name, workload, selector, node, outcome, since, until, before } = params;
  const subject = { namespace, name, workload, selector, node };
  const filters = { ...subject, outcome, since, until };
  const filtered = Object.values(filters).some(Boolean);
  const [paused, setPaused] = useState(false);
  const [connected, setConnected] = useState(false);
  const [unsettled, setUnsettled] = useState(false);
  const newest = !before && !until;
  const live = newest && !paused;

  // The stream tells of new decisions only. Reading the page again also brings the outcomes that settled since.
  const answer = useAnswer("history", { ...filters, before, limit: PAGE }, live ? (unsettled ? 1000 : connected ? 15_000 : 3000) : 0);
  useEffect(() => setUnsettled(Boolean(answer.data?.rows.some((row) => row.outcome === "binding"))));
  const following = useTabShown() && live && Boolean(answer.data); // a browser has only six connections for all its tabs
  useEffect(() => {
    const stop = new AbortController();
    if (following) followDecisions(subject, stop.signal, answer.refresh, setConnected);
    else setConnected(false);
    return () => stop.abort();
  }, [following, JSON.stringify(subject)]);

  const none = filtered || before
    ? html`<${Empty} title="No decision matches">Names must be whole. Try a workload or a label to find several pods.<//>`
    : html`<${Empty} title="No decisions yet">They appear here as soon as a pod names placelog in its <code>spec.schedulerName</code>.<//>`;
  return html`
    <div class="heading">
      <h1>Decisions</h1>
      ${newest && html`<span class="badge ${connected ? "good" : "plain"}">${paused ? "paused" : connected ? "live" : "not live"}</span>
        <button class="end" onClick=${() => setPaused(!paused)}>${paused ? "Resume" : "Pause"}</button>`}
    </div>
    <${Filters} params=${params} filtered=${filtered} />
    <${Answered} answer=${answer}>${({ rows, next }) => html`
      <div class="card flush">${rows.length
        ? html`<${Table} label="Decisions" headers=${["Time (UTC)", "Pod", "Outcome", "Node", "Workload", "Detail"]}>
            ${rows.map((row) => html`<${Row} key=${row.id} row=${row} />`)}
          <//>`
        : none}</div>
      <nav class="pager" aria-label="Pages">
        ${before && html`<a class="button" href=${link("decisions", filters)}>Newest</a>`}
        ${next !== null && html`<a class="button" href=${link("decisions", { ...filters, before: next })} onClick=${() => scrollTo(0, 0)}>Older</a>`}
      </nav>`}<//>`;
}

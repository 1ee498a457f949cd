import { useAnswer } from "../answer.js";
import { count, number } from "../format.js";
import { html } from "../html.js";
import { Answered, Card, NodeLink, PodLink, Time } from "../parts/basics.js";
import { isStuck, Remedies, useRemedies } from "../parts/remedies.js";
import { Table } from "../parts/table.js";
import { link } from "../route.js";
import { Group } from "./pending.js";

function Summary({ workload }) {
  const { namespace, pods, running, pending, nodes, removed, example } = workload;
  const stuck = pending.some((group) => isStuck(group.stage));
  const remedies = useRemedies(stuck && example.uid);
  return html`<div class="columns">
    <div>
      <section class="card summary ${pending.length ? "warn" : running ? "good" : "plain"}" aria-label="Summary"><p class="lead">${workload.message}</p></section>
      ${pending.map((group) => html`<${Group} key=${group.stage + group.cause} group=${group} namespace=${namespace} />`)}
      ${stuck && html`<p class="soft about">For <${PodLink} ...${example} />, which has waited longest:</p><${Remedies} answer=${remedies} pod=${example.pod} />`}
      ${removed.length > 0 && html`<${Card} title="Removed lately"><${Table} label="Removed" rows=${removed.toReversed()} first=${10} columns=${[
        ["Pod", (one) => html`<${PodLink} pod=${one.pod} uid=${one.uid} />`],
        ["Time (UTC)", (one) => html`<${Time} at=${one.time} />`, "soft"],
        ["Node", (one) => one.node && html`<${NodeLink} node=${one.node} />`],
        ["How", (one) => one.text, "detail"],
      ]} /><//>`}
    </div>
    <${Card} title="Where it runs" aside="${number(running)} of ${count(pods, "pod")}">${nodes.length
      ? html`<${Table} label="Nodes" rows=${nodes} first=${25} columns=${[["Node", (one) => html`<${NodeLink} node=${one.node} />`], ["Pods", (one) => number(one.count), "figure"]]} />`
      : html`<p class="soft">Nowhere.</p>`}<//>
  </div>`;
}

export function WorkloadPage({ params: { namespace, name } }) {
  const answer = useAnswer("why/workload", { namespace, workload: name }, 5000);
  const known = answer.data ?? { namespace, workload: name };
  return html`
    <div class="heading">
      <h1>${known.namespace && html`<span class="soft">${known.namespace}/</span>`}${known.workload}</h1>
      <a class="button end" href=${link("decisions", { namespace: known.namespace, workload: known.workload })}>Its decisions</a>
    </div>
    <${Answered} answer=${answer}>${(workload) => html`<${Summary} workload=${workload} />`}<//>`;
}

import { useAnswer } from "../answer.js";
import { html } from "../html.js";
import { Answered, Badge, Card, Empty, NodeLink, PodLink, Time, WorkloadLink } from "../parts/basics.js";
import { Table } from "../parts/table.js";
import { link } from "../route.js";

const MOST = 100;

export function Matches({ text, none }) {
  const answer = useAnswer("search", { text, limit: MOST });
  const workload = (one) => html`<a class="name" href=${link("workload", { namespace: one.namespace, name: one.workload })}><span class="soft">${one.namespace}/</span>${one.workload}</a>`;
  return html`<${Answered} answer=${answer}>${({ pods, workloads, more }) => html`
    ${!pods.length && !workloads.length && none}
    ${workloads.length > 0 && html`<${Card} title="Workloads"><ul class="chips">${workloads.map((one) => html`<li>${workload(one)}</li>`)}</ul><//>`}
    ${pods.length > 0 && html`<${Card} title="Matching pods" aside=${more && `the first ${MOST}; type more of the name`}>
      <${Table} label="Matching pods" rows=${pods} columns=${[
        ["Pod", (one) => html`<${PodLink} ...${one} />`],
        ["State", (one) => html`<${Badge} name=${one.state} />`],
        ["Node", (one) => one.node && html`<${NodeLink} node=${one.node} />`],
        ["Workload", (one) => one.workload && html`<${WorkloadLink} ...${one} />`],
        ["Seen (UTC)", (one) => html`<${Time} at=${one.seen} />`, "soft"],
      ]} />
    <//>`}`}<//>`;
}

export function Search({ params: { text = "" } }) {
  const none = html`<${Empty} title="Nothing matches">No pod or workload that you may see has that in its name. What ended long ago may have been pruned.
    ${text.includes("/") && html` If it is a kind and a name, <a href=${link("workload", { name: text })}>open it as a workload</a>.`}<//>`;
  return html`<div class="heading"><h1><span class="soft">search </span>${text}</h1></div><${Matches} text=${text} none=${none} />`;
}

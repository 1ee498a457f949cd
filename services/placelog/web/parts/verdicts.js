// Why not that node: one node's verdict, or every node's, recomputed.
import { useAnswer } from "../answer.js";
import { count, moment, number } from "../format.js";
import { html } from "../html.js";
import { adjust } from "../route.js";
import { Answered, Card, Few, Field, NodeLink, Table, withValues } from "./basics.js";
import { Scores } from "./scores.js";

function Verdict({ verdict, best }) {
  if (!verdict.feasible) {
    return html`<td><span class="badge warn">ruled out</span></td>
      <td>${verdict.objections.map((one) => html`<div>${one.detail || one.reason} <span class="soft">${one.plugin}</span></div>`)}</td>`;
  }
  const behind = best.total - verdict.total;
  const standing = verdict.node === best.node ? "" : behind > 0 ? `, ${number(behind)} behind ${best.node}` : behind ? "" : `, tied with ${best.node}`;
  return html`<td><span class="badge ${verdict.chosen ? "good" : "plain"}">${verdict.chosen ? "chosen" : "fits"}</span></td>
    <td>ranks ${number(verdict.rank)} with ${count(verdict.total, "point")}${standing}</td>`;
}

function Verdicts({ table }) {
  const { nodes, best } = table;
  const outscored = nodes.length === 1 && nodes[0].feasible && nodes[0].node !== best.node;
  return html`
    ${table.notes.map((note) => html`<p class="notice plain">${note}</p>`)}
    <${Few} items=${nodes} first=${25}>${(shown) => html`<${Table} label="Verdicts" headers=${["Node", "Verdict", "Why"]}>
      ${shown.map((one) => html`<tr><td><${NodeLink} node=${one.node} /></td><${Verdict} verdict=${one} best=${best} /></tr>`)}
    <//>`}<//>
    ${outscored && html`<${Scores} candidates=${[best, nodes[0]]} />`}
    <p class="soft">Recomputed as of ${table.id ? `decision ${table.id}` : "the latest state"}, ${moment(table.time)} UTC.</p>`;
}

export function WhyNot({ why, params }) {
  const asked = params.node || params.all;
  const answer = useAnswer(asked ? "why/nodes" : null, { uid: why.uid, decision: params.decision, node: params.node });
  const ask = (node) => adjust("pod", { ...params, node, all: node ? "" : "1" });
  return html`<${Card} title="Why not another node?">
    <form class="filters" onSubmit=${withValues(({ node }) => ask(node))}>
      <${Field} label="Node" name="node" value=${params.node} placeholder="name" />
      <button>Check node</button>
      <button type="button" onClick=${() => ask("")}>Check all nodes</button>
    </form>
    ${asked && html`<${Answered} answer=${answer} waiting="Recomputing…">${(table) => html`<${Verdicts} table=${table} />`}<//>`}
  <//>`;
}

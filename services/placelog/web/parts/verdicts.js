// Why not that node: one node's verdict, or every node's, recomputed.
import { useAnswer, useChange } from "../answer.js";
import { count, moment, number } from "../format.js";
import { html, useState } from "../html.js";
import { adjust, askAgain } from "../route.js";
import { Answered, Badge, Card, NodeLink, Notes, useReveal } from "./basics.js";
import { Field, withValues } from "./forms.js";
import { points, Scores } from "./scores.js";
import { Table } from "./table.js";

function reasons(verdict, best) {
  if (!verdict.feasible) return verdict.objections.map((one) => html`<div>${one.detail || one.reason} <span class="soft">${one.plugin}</span></div>`);
  const behind = best.total - verdict.total;
  const standing = verdict.node === best.node ? "" : behind > 0 ? `, ${number(behind)} behind ${best.node}` : behind ? "" : `, tied with ${best.node}`;
  const lost = verdict.scores.filter((one) => one.rule && points(verdict, one.plugin) < points(best, one.plugin));
  return html`ranks ${number(verdict.rank)} with ${count(verdict.total, "point")}${standing}
    ${lost.map((one) => html`<div>${one.rule} <span class="soft">${one.plugin}</span></div>`)}`;
}

function Verdicts({ table }) {
  const { nodes, best } = table;
  const outscored = nodes.length === 1 && nodes[0].feasible && nodes[0].node !== best.node;
  return html`
    <p class="soft">Recomputed as of ${table.id && `decision ${table.id}, `}${moment(table.time)} UTC.</p>
    <${Notes} notes=${table.notes} />
    <${Table} label="Verdicts" rows=${nodes} first=${25} columns=${[
      ["Node", (one) => html`<${NodeLink} node=${one.node} />`],
      ["Verdict", (one) => html`<${Badge} name=${one.chosen ? "chosen" : one.feasible ? "fits" : "ruled out"} />`],
      ["Why", (one) => reasons(one, best), "detail"],
    ]} />
    ${outscored && html`<${Scores} candidates=${[best, nodes[0]]} />`}`;
}

export function WhyNot({ why, params }) {
  const asked = params.node || params.all;
  const answer = useAnswer(asked ? "why/nodes" : null, { uid: why.uid, decision: params.decision, node: params.node });
  useChange(why.id, answer.refresh);
  const [pressed, setPressed] = useState(false);
  function ask(node) {
    setPressed(true);
    if (asked && node === (params.node ?? "")) askAgain();
    else adjust("pod", { ...params, node, all: node ? "" : "1" });
  }
  return html`<${Card} title="Why not another node?">
    <form class="filters" onSubmit=${withValues(({ node }) => ask(node))}>
      <${Field} label="Node" name="node" value=${params.node} placeholder="name" />
      <button>Check node</button>
      <button type="button" onClick=${() => ask("")}>Check all nodes</button>
    </form>
    <div ref=${useReveal(pressed && !answer.busy && answer.asking)}>
      ${asked && html`<${Answered} answer=${answer} waiting="Recomputing…">${(table) => html`<${Verdicts} table=${table} />`}<//>`}
    </div>
  <//>`;
}

// The winner against the runners-up, plugin by plugin.
import { number } from "../format.js";
import { html } from "../html.js";
import { NodeLink } from "./basics.js";
import { Table } from "./table.js";

const COLOURS = 8;

export function points(candidate, plugin) {
  const score = candidate.scores.find((one) => one.plugin === plugin);
  return score ? score.score * score.weight : 0;
}

function Gap({ value }) {
  if (!value) return null;
  return html`<span class="gap ${value > 0 ? "good" : "bad"}">${value > 0 ? "+" : "−"}${number(Math.abs(value))}</span> `;
}

// The first candidate is the one that the others are measured against.
export function Scores({ candidates }) {
  const [winner] = candidates;
  const plugins = winner.scores.map(({ plugin, weight }, index) => ({ plugin, weight, colour: `series-${index % COLOURS}` }));
  const most = Math.max(1, ...candidates.map((one) => one.total));
  return html`
    <ol class="bars" aria-label="Total scores">
      ${candidates.map((one) => html`<li class=${one === winner ? "winner" : ""}>
        <span><${NodeLink} node=${one.node} /></span>
        <span class="stack" aria-hidden="true">
          ${plugins.map(({ plugin, colour }) => html`<span class=${colour} title="${plugin}: ${points(one, plugin)}"
            style=${{ width: `${(100 * points(one, plugin)) / most}%` }} />`)}
        </span>
        <b>${number(one.total)}</b>
      </li>`)}
    </ol>
    <${Table} label="Points by plugin" rows=${plugins} columns=${[
      ["Points (score × weight)", ({ plugin, weight, colour }) => html`<span class="swatch ${colour}" />${plugin} <span class="soft">×${weight}</span>`],
      ...candidates.map((one) => [
        one.node,
        ({ plugin }) => html`<${Gap} value=${points(one, plugin) - points(winner, plugin)} />${number(points(one, plugin))}`,
        "figure",
      ]),
    ]} />`;
}

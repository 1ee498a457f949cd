// The winner against the runners-up, plugin by plugin.
import { number } from "../format.js";
import { html } from "../html.js";
import { NodeLink } from "./basics.js";

const COLOURS = 8;

const points = (score) => (score ? score.score * score.weight : 0);
const scoreOf = (candidate, plugin) => candidate.scores.find((one) => one.plugin === plugin);

function Gap({ value }) {
  if (!value) return null;
  return html` <span class="gap ${value > 0 ? "good" : "bad"}">${value > 0 ? "+" : "−"}${number(Math.abs(value))}</span>`;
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
          ${plugins.map(({ plugin, colour }) => html`<span class=${colour} title="${plugin}: ${points(scoreOf(one, plugin))}"
            style=${{ width: `${(100 * points(scoreOf(one, plugin))) / most}%` }} />`)}
        </span>
        <b>${number(one.total)}</b>
      </li>`)}
    </ol>
    <div class="scroll"><table class="figures" aria-label="Points by plugin">
      <thead><tr><th scope="col">Points (score × weight)</th>${candidates.map((one) => html`<th scope="col">${one.node}</th>`)}</tr></thead>
      <tbody>${plugins.map(({ plugin, weight, colour }) => html`<tr>
        <th scope="row"><span class="swatch ${colour}" />${plugin} <span class="soft">×${weight}</span></th>
        ${candidates.map((one) => html`<td>
          <${Gap} value=${points(scoreOf(one, plugin)) - points(scoreOf(winner, plugin))} /> ${number(points(scoreOf(one, plugin)))}
        </td>`)}
      </tr>`)}</tbody>
    </table></div>`;
}

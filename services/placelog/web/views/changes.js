import { useAnswer } from "../answer.js";
import { amount, number, resourceName, sentence } from "../format.js";
import { html } from "../html.js";
import { Answered, Card, Empty, NodeLink, Notes, Tiles, Time } from "../parts/basics.js";
import { Filters, FixedLink } from "../parts/forms.js";
import { Few } from "../parts/table.js";

const MOST = 1000;
const NAMED = 8;
const FIELDS = [["Of", "kind", "all", ["node", "budget", "config", "pause"]], ["Node", "node", "all"], ["Namespace", "namespace", "all"], ["Since", "since", "24h"], ["Until", "until", "now"]];

function Change({ change }) {
  const { kind, text, manager, objects, details } = change;
  return html`<li>
    <span class="dot other" />
    <div class="soft"><b>${kind}</b> <${Time} at=${change.time} />${manager && ` · by ${manager}`}</div>
    <div>${sentence(text)}</div>
    ${kind === "node" && html`<div class="soft">
      ${objects.slice(0, NAMED).map((node, index) => html`${index > 0 && ", "}<${NodeLink} node=${node} />`)}
      ${change.count > NAMED && ` and ${number(change.count - NAMED)} more`}
    </div>`}
    ${details.map((detail) => html`<div class="soft"><code>${detail}</code></div>`)}
  </li>`;
}

export function Changes({ params, now }) {
  const { kind, node, namespace, since, until } = params;
  const answer = useAnswer("changes", { kind, node, namespace, since, until, limit: MOST }, until ? 0 : 15_000);
  const gained = ([name, value]) => [`${resourceName(name)} capacity`, `${value < 0 ? "−" : "+"}${amount(name, Math.abs(value))}`];
  return html`
    <div class="heading">
      <h1>Changes</h1><span class="soft">What changed in nodes, budgets and the config.</span>
      <div class="end actions"><${FixedLink} view="changes" params=${params} now=${now} since=${since ?? "24h"} /></div>
    </div>
    <${Filters} view="changes" params=${params} fields=${FIELDS} />
    <${Answered} answer=${answer}>${({ changes, capacity, truncated, notes }) => html`
      <${Notes} notes=${notes} />
      <${Tiles} figures=${Object.fromEntries(Object.entries(capacity).map(gained))} />
      ${changes.length
        ? html`<${Card} title="Timeline" aside="newest first, UTC">
            <${Few} items=${changes.toReversed()} first=${100}>${(shown) => html`<ol class="timeline">${shown.map((one) => html`<${Change} change=${one} />`)}</ol>`}<//>
            ${truncated && html`<p class="soft">There are more: shorten the range.</p>`}
          <//>`
        : html`<${Empty} title="No change is on record in that time">Set Since further back to see more.<//>`}`}<//>`;
}

import { useAnswer } from "../answer.js";
import { html } from "../html.js";
import { Answered, Card, Field, withValues } from "../parts/basics.js";
import { Timeline } from "../parts/timeline.js";
import { go, link } from "../route.js";

const FIRST_EVENTS = 100;
const MOST_EVENTS = 1000;

export function NodePage({ params: { name, since, all } }) {
  const answer = useAnswer("timeline/node", { node: name, since, limit: all ? MOST_EVENTS : FIRST_EVENTS }, 5000);
  const older = all
    ? html`<p class="soft">These are the latest ${MOST_EVENTS} events. The node's decisions go further back.</p>`
    : html`<a class="button" href=${link("node", { name, since, all: 1 })}>Show older events</a>`;
  return html`
    <div class="heading">
      <h1><span class="soft">node </span>${name}</h1>
      <a class="button end" href=${link("decisions", { node: name })}>Its decisions</a>
      <a class="button" href=${link("nodes", { find: name })}>Show on the map</a>
    </div>
    <form class="filters" onSubmit=${withValues((values) => go("node", { name, ...values }))}>
      <${Field} label="Since" name="since" value=${since} placeholder="2h" /><button>Filter</button>
    </form>
    <${Answered} answer=${answer}>${({ events, truncated }) => html`<${Card} title="Timeline" aside="newest first, UTC">
      ${events.length ? html`<${Timeline} events=${events.toReversed()} ofNode />` : html`<p class="soft">Nothing happened on this node in that time.</p>`}
      ${truncated && older}
    <//>`}<//>`;
}

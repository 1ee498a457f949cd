import { html } from "../html.js";
import { podLink } from "../route.js";
import { PodLink, Time, toneOf } from "./basics.js";

// A node's timeline names each event's pod. A pod's links each attempt to its decision.
export function Timeline({ events, ofNode }) {
  return html`<ol class="timeline">
    ${events.map((event) => html`<li>
      <span class="dot ${toneOf(event.kind)}" />
      <div class="soft"><b>${event.kind}</b> <${Time} at=${event.time} />
        ${!ofNode && event.decision && !["preempted", "retried", "bound"].includes(event.kind) &&
          html` · <a href=${podLink(event.pod, event.uid, event.decision)}>decision ${event.decision}</a>`}
      </div>
      <div>${ofNode && event.pod && html`<${PodLink} pod=${event.pod} uid=${event.uid} /> `}${event.text}</div>
    </li>`)}
  </ol>`;
}

import { useAnswer, useChange } from "../answer.js";
import { count, duration, isoTime, moment, number, sentence } from "../format.js";
import { html } from "../html.js";
import { Answered, Badge, Card, Empty, Meter, NodeLink, PodLink, Time, toneOf, WorkloadLink } from "../parts/basics.js";
import { isStuck, Remedies, useRemedies } from "../parts/remedies.js";
import { Scores } from "../parts/scores.js";
import { Table } from "../parts/table.js";
import { Timeline } from "../parts/timeline.js";
import { WhyNot } from "../parts/verdicts.js";
import { link, podLink, splitPod } from "../route.js";
import { Matches } from "./search.js";

const LEAD_UP_MS = 600_000;
const MOST_CHANGES = 8;

function Summary({ why, now }) {
  const { stage, preempted_by: preemptor } = why;
  const lasted = ["bound", "gone"].includes(stage.name) ? `${duration(stage.for_ms)} ago` : `waiting for ${duration(why.waiting_ms || stage.for_ms)}`;
  const cause = now?.cause || why.cause;
  return html`<section class="card summary ${toneOf(stage.name)}" aria-label="Summary">
    <p class="lead">${stage.detail} <span class="soft">· ${lasted}</span></p>
    ${!why.latest && html`<p class="notice plain"><span>Below is an earlier decision. <a href=${podLink(why.pod, why.uid)}>See the latest</a>.</span></p>`}
    ${why.reconstructed && html`<p class="soft">Reconstructed in shadow mode: ${why.scheduler} did the real work. This is how placelog would decide.</p>`}
    ${cause !== stage.detail && html`<p class="message">${cause}</p>`}
    ${why.remarks.map((remark) => html`<p class="soft">${remark}</p>`)}
    ${why.outcome_message && html`<p class="message">Outcome: ${why.outcome}, ${why.outcome_message}</p>`}
    ${why.removed_by && html`<p>At <${Time} at=${why.removed_by.time} /> UTC it was ${why.removed_by.text}.</p>`}
    ${preemptor && html`<p>Preempted by ${preemptor.gang && `gang ${preemptor.gang}, through `}${preemptor.pod ? html`<${PodLink} ...${preemptor} />` : "a pod of another namespace"} at <${Time} at=${preemptor.time} /> UTC${preemptor.cause && `: ${preemptor.cause}`}.</p>`}
    ${why.id && why.cause !== why.message && html`<details class="soft"><summary>The whole message, as of ${moment(why.counts_as_of ?? why.time)} UTC</summary><p class="message">${why.message}</p></details>`}
  </section>`;
}

function Actual({ actual }) {
  const verdict = actual.rank ? `which ranks ${number(actual.rank)} with ${count(actual.total, "point")}` : `which placelog rules out: ${actual.reasons.join(", ")}`;
  return html`<p>The real scheduler chose <${NodeLink} node=${actual.node} />, ${verdict}.</p>`;
}

function Ranking({ why: { candidates, actual, feasible, nodes } }) {
  const scored = candidates[0]?.scores.length > 0;
  if (!scored && !actual) return null;
  const apart = actual?.rank > 0 && !candidates.some((one) => one.node === actual.node);
  return html`<${Card} title="Scores" aside="${number(feasible)} of ${count(nodes, "node")} fit">
    ${actual && html`<${Actual} actual=${actual} />`}
    ${scored && html`<${Scores} candidates=${apart ? [...candidates, actual] : candidates} />`}
  <//>`;
}

function Rejections({ nodes, feasible = 0, rejections, time }) {
  return rejections.length > 0 && html`<${Card} title="Ruled out" aside="${nodes > 0 ? `${number(nodes - feasible)} of ${count(nodes, "node")}, ` : ""}as of ${moment(time)} UTC">
    <${Table} label="Reasons" rows=${rejections.toSorted((a, b) => b.nodes - a.nodes)} columns=${[
      ["Nodes", (one) => html`<${Meter} share=${one.nodes ? one.nodes / nodes : 1} />${one.nodes ? number(one.nodes) : "all"}`, "share"],
      ["Reason", (one) => one.reason, "title"],
      ["Plugin", (one) => one.plugin, "soft"],
    ]} />
  <//>`;
}

function Victims({ why }) {
  return html`<${Card} title="Evicted to make room">
    <${Table} label="Victims" rows=${why.victims} columns=${[
      ["Pod", (one) => html`<${PodLink} pod=${one.pod} uid=${one.uid} />`],
      ["Node", (one) => html`<${NodeLink} node=${one.node} />`],
      ["Priority", (one) => number(one.priority)],
      ["Disruption budget", (one) => (one.violates_budget ? "violated" : "kept")],
      ["Why", (one) => one.cause || "its priority is lower", "detail"],
    ]} />
    ${why.hidden_victims > 0 && html`<p class="soft">And ${count(why.hidden_victims, "pod")} of namespaces that you may not see.</p>`}
  <//>`;
}

const fadeSkipped = (one) => ({ class: one.skipped && "soft" });

function Steps({ steps }) {
  const skipped = steps.filter((step) => step.skipped).length;
  return html`<details class="card"><summary>${count(steps.length - skipped, "step")} ran, ${number(skipped)} skipped</summary>
    <${Table} label="Steps" rows=${steps} attributes=${fadeSkipped} columns=${[
      ["Phase", (step) => step.phase],
      ["Plugin", (step) => step.plugin, "title"],
      ["Result", (step) => (step.skipped ? `skipped: ${step.skipped}` : "ran")],
    ]} />
  </details>`;
}

function Extenders({ calls }) {
  const result = (call) => {
    if (call.skipped) return `skipped: ${call.skipped}`;
    return call.verb === "bind" ? call.answer : `${call.failed ? "failed" : "called"} (${number(call.took_ms)} ms): ${call.answer}`;
  };
  return html`<${Card} title="Extenders">
    <${Table} label="Extenders" rows=${calls} attributes=${fadeSkipped} columns=${[["Extender", (call) => call.extender], ["Verb", (call) => call.verb], ["Result", result, "detail"]]} />
  <//>`;
}

function Details({ why }) {
  const rows = [
    ["Node", why.bound_to && html`<${NodeLink} node=${why.bound_to} />`],
    ["Nominated", why.nominated_node && html`<${NodeLink} node=${why.nominated_node} />`],
    ["GPUs", why.gpus.join(", ")],
    ["Devices", why.devices.join(", ")],
    ["Workload", why.workload && html`<${WorkloadLink} pod=${why.pod} workload=${why.workload} />`],
    ["Scheduler", why.scheduler],
    ["Decision", why.id && html`<a href=${podLink(why.pod, why.uid, why.id)}>${why.id}</a> at <${Time} at=${why.time} />`],
    ["Tried", why.repeats > 0 && html`${count(why.repeats + 1, "time")}, last at <${Time} at=${why.last_tried} />`],
    ["UID", html`<code>${why.uid}</code>`],
    ["Same name", why.namesakes.length > 0 && why.namesakes.map((one) => html`<div><a href=${podLink(why.pod, one.uid)}>seen ${moment(one.seen)}</a>${one.gone && ", gone"}</div>`)],
  ];
  return html`<${Card} title="Details"><dl>${rows.map(([term, value]) => value && html`<dt>${term}</dt><dd>${value}</dd>`)}</dl><//>`;
}

// A pod that was pending also gets the cluster's changes of that time, as they may have stopped it or let it in.
function PodTimeline({ uid }) {
  const timeline = useAnswer("timeline/pod", { uid }, 3000);
  const timeOf = (...kinds) => timeline.data?.events.find((event) => kinds.includes(event.kind))?.time;
  const range = timeOf("pending") && { since: isoTime(Date.parse(timeOf("pending")) - LEAD_UP_MS), until: timeOf("bound", "gone") };
  const { data: changed } = useAnswer(range ? "changes" : null, { ...range, limit: MOST_CHANGES }, range?.until ? 0 : 30_000);
  function withChanges(events) {
    const all = [...events];
    for (const { time, text, manager } of changed?.changes ?? []) {
      const next = all.findIndex((event) => event.time > time);
      all.splice(next < 0 ? all.length : next, 0, { time, kind: "cluster", text: text + (manager && ` (by ${manager})`) });
    }
    return all;
  }
  return html`<${Card} title="Timeline" aside="UTC"><${Answered} answer=${timeline}>${({ events, truncated }) => html`
    ${truncated && html`<p class="soft">Older attempts are left out.</p>`}
    <${Timeline} events=${withChanges(events)} />
    ${changed?.truncated && html`<p><a href=${link("changes", range)}>More changed in the cluster meanwhile</a></p>`}`}<//>
  <//>`;
}

function Explained({ why, params }) {
  const stuck = isStuck(why.stage.name);
  const remedies = useRemedies(stuck && why.uid);
  useChange(`${why.id} ${why.repeats}`, remedies.refresh);
  const now = why.latest ? remedies.data?.now : null; // the decision's own counts may be of other nodes
  const { namespace, name } = splitPod(why.pod);
  return html`
    <div class="heading"><h1><span class="soft">${namespace}/</span>${name}</h1><${Badge} name=${why.stage.name} /></div>
    <div class="columns">
      <div>
        <${Summary} why=${why} now=${now} />
        ${stuck && html`<${Remedies} answer=${remedies} pod=${why.pod} />`}
        <${Ranking} why=${why} />
        ${now ? html`<${Rejections} ...${now} time=${remedies.data.time} />` : html`<${Rejections} ...${why} time=${why.counts_as_of ?? why.time} />`}
        ${why.victims.length + why.hidden_victims > 0 && html`<${Victims} why=${why} />`}
        ${why.extenders.length > 0 && html`<${Extenders} calls=${why.extenders} />`}
        <${WhyNot} why=${why} params=${params} />
        ${why.steps.length > 0 && html`<${Steps} steps=${why.steps} />`}
      </div>
      <div>
        <${Details} why=${why} />
        <${PodTimeline} uid=${why.uid} />
      </div>
    </div>`;
}

export function PodPage({ params }) {
  const { namespace, name, uid, decision } = params;
  const answer = useAnswer("why", { namespace, name, uid, decision }, 3000);
  if (answer.problem?.status === 404) {
    const lines = answer.problem.message.split("\n").filter((line) => !line.startsWith("Did you mean")); // the matches below are links
    return html`<${Empty} title="No such pod on record">
        <span class="message">${sentence(lines.join("\n"))}</span><br />
        This page keeps looking. You can also <a href=${link("decisions", { namespace })}>browse the decisions</a>.
      <//>
      ${name && html`<${Matches} text=${name} />`}`;
  }
  return html`<${Answered} answer=${answer}>${(why) => html`<${Explained} why=${why} params=${params} />`}<//>`;
}

// For a pod that waits: what changed, where it stands, when it may start and what would make it fit.
import { useAnswer } from "../answer.js";
import { duration, isoTime, moment, sentence } from "../format.js";
import { html } from "../html.js";
import { link } from "../route.js";
import { Answered, Card, Commands, NodeLink } from "./basics.js";

const HOUR_MS = 3_600_000;

export const isStuck = (stage) => ["unschedulable", "gated", "other-scheduler"].includes(stage);

export const useRemedies = (uid) => useAnswer(uid ? "why/remedies" : null, { uid }, 15_000);

function Remedy({ remedy: { text, examples, fits, caution, moves, commands } }) {
  return html`<li>
    <b>${sentence(text)}</b>
    <div class="soft">${examples.length < fits && "such as "}${examples.map((node, index) => html`${index > 0 && ", "}<${NodeLink} node=${node} />`)}</div>
    ${moves.length > 0 && html`<ol>${moves.map((move) => html`<li>${move}</li>`)}</ol>`}
    ${caution && html`<div class="caution">${sentence(caution)}</div>`}
    <${Commands} lines=${commands} />
  </li>`;
}

export function Remedies({ answer, pod }) {
  const { expected_start: start, standing, since_change: since } = answer.data ?? {};
  return html`
    ${since && html`<${Card} title="What changed" aside=${html`<a href=${link("changes", { since: isoTime(Date.parse(since.change.time) - HOUR_MS) })}>All changes since an hour before</a>`}>
      <p>${sentence(since.text)}</p>
    <//>`}
    ${standing?.sentences.length > 0 && html`<${Card} title="Where it stands" aside=${standing.job.queue && html`<a href=${link("queues", { name: standing.job.queue })}>Its queue</a>`}>
      ${standing.sentences.map((text) => html`<p>${text}</p>`)}
    <//>`}
    ${start && html`<${Card} title="Estimated start">
      <p><b>${start.in_ms > 0 ? `In about ${duration(Math.max(start.in_ms, 1000))}` : "Due now"}</b> (${moment(start.time)} UTC)</p>
      <p class="soft">It goes by other pods' ${start.basis.join(" and ")}, and assumes that nothing more arrives.</p>
    <//>`}
    <${Card} title=${standing?.only_waits ? "What would let it start now" : "What would make it fit"} aside=${answer.data && `checked on the cluster as of ${moment(answer.data.time)} UTC`}>
      <${Answered} answer=${answer} waiting="Trying changes…">${({ remedies, note }) => html`
        ${note && html`<p>${note}</p>`}
        <ul class="remedies">${remedies.map((one) => html`<${Remedy} remedy=${one} />`)}</ul>
        <a class="button more" href=${link("whatif", { ask: "room", pod })}>Make room by moving pods</a>`}<//>
    <//>`;
}

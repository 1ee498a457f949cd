import { moment, number, sentence } from "../format.js";
import { html, useLayoutEffect, useRef, useState } from "../html.js";
import { link, podLink, splitPod } from "../route.js";

const TONES = {
  good: ["bound"],
  busy: ["binding", "queued", "preempting", "decided", "shadow"],
  warn: ["pending", "unschedulable", "gated", "paused", "preempted", "retried", "withdrawn"],
  bad: ["error", "refused", "rejected"],
};

export const toneOf = (name) => Object.keys(TONES).find((tone) => TONES[tone].includes(name)) ?? "plain";

export const Badge = ({ name }) => html`<span class="badge ${toneOf(name)}">${name}</span>`;

export const Time = ({ at }) => html`<time datetime=${at} title=${at}>${moment(at)}</time>`;

export function PodLink({ pod, uid, decision }) {
  const { namespace, name } = splitPod(pod);
  return html`<a class="name" href=${podLink(pod, uid, decision)}><span class="soft">${namespace}/</span>${name}</a>`;
}

export const NodeLink = ({ node }) => (node ? html`<a class="name" href=${link("node", { name: node })}>${node}</a>` : null);

export function Card({ title, aside, children }) {
  return html`<section class="card" aria-label=${title}>
    <header><h2>${title}</h2>${aside && html`<div class="soft">${aside}</div>`}</header>
    ${children}
  </section>`;
}

export const Empty = ({ title, children }) => html`<div class="empty"><h2>${title}</h2><p>${children}</p></div>`;

export const Loading = ({ text = "Loading…" }) => html`<p class="loading" role="status">${text}</p>`;

export function Failure({ problem, retry }) {
  const passing = ![400, 403, 413].includes(problem.status);
  return html`<div class="notice bad" role="alert">
    <span class="message">${problem.status ? sentence(problem.message) : problem.message}</span>
    ${retry && passing && html`<button onClick=${retry}>Try again</button>`}
  </div>`;
}

// Shows children(data), with what went wrong above it.
export function Answered({ answer, waiting, children }) {
  const { data, problem, refresh } = answer;
  return html`${problem && html`<${Failure} problem=${problem} retry=${refresh} />`}
    ${data ? children(data) : !problem && html`<${Loading} text=${waiting} />`}`;
}

export function Table({ label, headers, children }) {
  return html`<div class="scroll"><table aria-label=${label}>
    <thead><tr>${headers.map((text) => html`<th scope="col">${text}</th>`)}</tr></thead>
    <tbody>${children}</tbody>
  </table></div>`;
}

// Shows children(the first items), and more of them on request.
export function Few({ items, first, step = 200, children }) {
  const [shown, setShown] = useState(first);
  const left = items.length - shown;
  return html`${children(items.slice(0, shown))}
    ${left > 0 && html`<button class="more" onClick=${() => setShown(shown + step)}>
      Show ${number(Math.min(left, step))} more${left > step && ` of ${number(left)}`}
    </button>`}`;
}

export const Meter = ({ share }) => html`<span class="meter"><span style=${{ width: `${Math.min(100, share * 100)}%` }} /></span>`;

// It takes `value` only when that changes, so that a refresh of the view spares what is being typed.
export function Field({ label, name, value = "", placeholder, choices }) {
  const control = useRef();
  useLayoutEffect(() => {
    control.current.value = value;
  }, [value]);
  return html`<label>${label}${choices
    ? html`<select ref=${control} name=${name}><option value="">${placeholder}</option>${choices.map((one) => html`<option>${one}</option>`)}</select>`
    : html`<input ref=${control} name=${name} placeholder=${placeholder} spellcheck=${false} autocapitalize="off" />`}</label>`;
}

// A submit handler that calls `use` with the form's trimmed values.
export const withValues = (use) => (event) => {
  event.preventDefault();
  use(Object.fromEntries([...new FormData(event.currentTarget)].map(([name, value]) => [name, value.trim()])));
};

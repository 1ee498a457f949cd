import { useChange } from "../answer.js";
import { moment, sentence } from "../format.js";
import { html, useLayoutEffect, useRef, useState } from "../html.js";
import { link, podLink, splitPod } from "../route.js";

const TONES = {
  good: ["bound", "open", "chosen", "live"],
  busy: ["binding", "queued", "preempting", "decided", "shadow", "nominated", "gang"],
  other: ["tainted", "node", "cluster"],
  warn: ["pending", "unschedulable", "gated", "paused", "preempted", "disrupted", "retried", "withdrawn", "terminating", "cordoned", "ruled out"],
  bad: ["error", "refused", "rejected", "not ready"],
};

export const toneOf = (name) => Object.keys(TONES).find((tone) => TONES[tone].includes(name)) ?? "plain";

export const Badge = ({ name }) => html`<span class="badge ${toneOf(name)}">${name}</span>`;

export const Time = ({ at }) => html`<time datetime=${at} title=${at}>${moment(at)}</time>`;

export function PodLink({ pod, uid, decision, text = pod }) {
  const { namespace, name } = splitPod(text);
  return html`<a class="name" href=${podLink(pod, uid, decision)}><span class="soft">${namespace}/</span>${name}</a>`;
}

export const NodeLink = ({ node, at }) => (node ? html`<a class="name" href=${link("node", { name: node, at })}>${node}</a>` : null);

export function WorkloadLink({ pod, namespace = splitPod(pod).namespace, workload }) {
  return workload ? html`<a class="soft name" href=${link("workload", { namespace, name: workload })}>${workload}</a>` : null;
}

export function Card({ title, aside, children }) {
  return html`<section class="card" aria-label=${title}>
    <header><h2>${title}</h2>${aside && html`<div class="soft">${aside}</div>`}</header>
    ${children}
  </section>`;
}

export const Empty = ({ title, children }) => html`<div class="card empty"><h2>${title}</h2><p>${children}</p></div>`;

export const Loading = ({ text = "Loading…" }) => html`<p class="loading" role="status">${text}</p>`;

export const Notes = ({ notes, tone = "plain" }) => notes.map((note) => html`<p class="notice ${tone}">${sentence(note)}</p>`);

export const Commands = ({ lines }) => (lines?.length ? html`<pre class="commands">${lines.join("\n")}</pre>` : null);

// Brings an element's top into sight whenever `news` changes, as on a phone an answer starts below its form.
export function useReveal(news) {
  const element = useRef();
  useLayoutEffect(() => {
    const top = news && element.current.getBoundingClientRect().top;
    if (top < 0 || top > innerHeight - 160) element.current.scrollIntoView();
  }, [news]);
  return element;
}

export function Failure({ problem, retry }) {
  return html`<div class="notice bad" role="alert" ref=${useReveal(problem.status === 400 && problem)}>
    <span class="message">${problem.status ? sentence(problem.message) : problem.message}</span>
    ${retry && problem.passing && html`<button onClick=${retry}>Try again</button>`}
  </div>`;
}

// Shows children(data), with what went wrong above it. Rows hold still under the pointer, so that a click
// opens what was aimed at.
export function Answered({ answer, waiting, children }) {
  const { data, problem, asking, busy, refresh } = answer;
  const [pointing, setPointing] = useState(false);
  useChange(asking, () => setPointing(false)); // rows that are replaced never see the pointer leave
  const shown = useRef({});
  if (!pointing || !data || !shown.current.data || shown.current.asking !== asking) shown.current = { data, asking };
  const point = (event) => setPointing(Boolean(event.target.closest("tbody:has(a), .timeline")));
  return html`${problem && html`<${Failure} problem=${problem} retry=${refresh} />`}
    ${data
      ? html`<div aria-busy=${busy} onPointerMove=${point} onPointerDown=${point} onPointerLeave=${() => setPointing(false)}>${children(shown.current.data)}</div>`
      : !problem && html`<${Loading} text=${waiting} />`}
    ${shown.current.data !== data && html`<span class="held">Held still while you point at it</span>`}`;
}

export const Meter = ({ share }) => html`<span class="meter"><span style=${{ width: `${Math.min(100, share * 100)}%` }} /></span>`;

export const Tiles = ({ figures }) => html`<div class="tiles">
  ${Object.entries(figures).map(([label, value]) => html`<div class="card"><span class="count">${value}</span> <span class="soft">${label}</span></div>`)}
</div>`;

export function useWidth(element) {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => setWidth(element.current.clientWidth));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return width;
}

import { useAnswer } from "../answer.js";
import { post } from "../api.js";
import { count, gist, moment, number } from "../format.js";
import { html } from "../html.js";
import { Card, Commands, Empty, NodeLink, Notes, PodLink } from "../parts/basics.js";
import { Field } from "../parts/forms.js";
import { Table } from "../parts/table.js";
import { Trial } from "../parts/trial.js";
import { link } from "../route.js";

const EXAMPLE = `apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
        - name: api
          image: api
          resources:
            requests: {cpu: 500m, memory: 1Gi}
`;

const field = (draft, label, name, placeholder, more) => html`<${Field} ...${{ label, name, placeholder }} value=${draft[name]} ...${more} />`;
const tick = (draft, label, name) => html`<label class="tick"><input type="checkbox" name=${name} checked=${Boolean(draft[name])} />${label}</label>`;
const given = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value?.length > 0 || value === true));

// A field with the values that `read` finds in an answer as suggestions.
function Suggesting({ draft, label, name, placeholder, path, read }) {
  const { data } = useAnswer(path);
  return html`${field(draft, label, name, placeholder, { required: true, list: name })}
    <datalist id=${name}>${data && [...new Set(read(data))].filter(Boolean).sort().map((one) => html`<option>${one}</option>`)}</datalist>`;
}

const QUESTIONS = {
  fit: {
    tab: "Fit",
    title: "Would this fit?",
    intro: "Paste what you would give kubectl apply. Its pods are scheduled on a copy of the cluster.",
    text: "manifests", // which may hold secrets, so no link has them
    example: EXAMPLE,
    fields: (draft) => field(draft, "Manifests", "manifests", "YAML or JSON", { rows: 14, required: true }),
    question: ({ manifests }) => ({ fit: [manifests] }),
  },
  drain: {
    tab: "Drain",
    title: "Can these nodes be drained?",
    intro: "Their pods are evicted as kubectl drain would, within disruption budgets, and placed again.",
    fields: (draft) => html`${field(draft, "Nodes", "nodes", "node-1, node-2")} ${field(draft, "With the labels", "selector", "pool=old")}
      ${tick(draft, "Delete emptyDir data", "delete_emptydir_data")} ${tick(draft, "Force: delete pods that have no controller", "force")}`,
    question: ({ nodes = "", selector = "", delete_emptydir_data: deletes, force }) => ({
      drain: given({ nodes: nodes.match(/[^\s,]+/g), selector: selector.trim(), delete_emptydir_data: Boolean(deletes), force: Boolean(force) }),
    }),
  },
  lose: {
    tab: "Lose a zone",
    title: "Would the cluster survive losing a zone?",
    intro: "Its nodes vanish at once, and controllers create their pods again.",
    fields: (draft) => html`<${Suggesting} draft=${draft} label="Zone" name="zone" path="usage" read=${(usage) => usage.zones} />`,
    question: ({ zone }) => ({ lose: { zone: zone.trim() } }),
  },
  room: {
    tab: "Make room",
    title: "Which moves would make room for a pod?",
    intro: "It looks for a few pods to move so that a pending pod fits, and gives the commands.",
    fields: (draft) => html`<${Suggesting} draft=${draft} label="Pending pod" name="pod" placeholder="namespace/name" path="pending"
      read=${({ groups }) => groups.flatMap((group) => group.pods.map((one) => one.pod))} />`,
    question: ({ pod }) => ({ make_room: { pod: pod.trim() } }),
  },
};

const node = (heading, key) => [heading, (row) => row[key] && html`<${NodeLink} node=${row[key]} />`, "", (row) => row[key]];
const podOnRecord = ["Pod", (row) => row.pod && html`<${PodLink} ...${row} />`, "", (row) => row.pod];
const imaginedPod = ["Pod", (row) => row.pod, "", (row) => row.pod];

function Rows({ title, rows, columns }) {
  return rows?.length > 0 && html`<${Card} title=${title} aside=${number(rows.length)}><${Table} label=${title} rows=${rows} first=${25} columns=${columns} /><//>`;
}

const steering = ({ exact, steered_from: cordoned }) => [
  cordoned.length > 0 && `${count(cordoned.length, "other node")} cordoned meanwhile`,
  !exact && "it may land elsewhere",
].filter(Boolean).join("; ");

function Answer({ base, notes, answers: [answer] }) {
  const [tone, verdict] = !answer.complete ? ["warn", "cannot tell"] : answer.ok ? ["good", "yes"] : ["bad", "no"];
  const waiting = (row) => [gist(row.message), ...row.details].map((text) => html`<div>${text}</div>`);
  return html`
    <section class="card summary ${tone}" aria-label="Answer">
      <p class="lead"><span class="badge ${tone}">${verdict}</span> ${answer.summary}</p>
      <${Notes} notes=${[...notes, ...answer.notes.filter((note) => !answer.summary.includes(note))]} tone=${answer.complete ? "plain" : "warn"} />
      <p class="soft">On the cluster as of ${moment(base.time)} UTC: ${count(base.nodes, "node")}, ${count(base.pods, "pod")}, ${number(base.pending)} pending.</p>
    </section>
    <${Rows} title="In the way" rows=${answer.blockers} columns=${[podOnRecord, node("Node", "node"), ["Why", (row) => gist(row.message), "detail"]]} />
    <${Rows} title="Left pending" rows=${answer.pending} columns=${[imaginedPod, ["Why", waiting, "detail"]]} />
    <${Rows} title="Moves" rows=${answer.plan?.moves} columns=${[podOnRecord, node("From", "from_node"), node("To", "to_node"), ["How", steering, "detail soft"]]} />
    ${answer.plan?.commands.length > 0 && html`<${Card} title="Commands" aside="placelog runs none of them"><${Commands} lines=${answer.plan.commands} /><//>`}
    <${Rows} title="Preempted" rows=${answer.preempted} columns=${[podOnRecord, node("Node", "node"), ["For", (row) => row.by + (row.violates_budget ? " (breaks a budget)" : "")]]} />
    <${Rows} title="Placed" rows=${answer.placements.filter((row) => !answer.plan?.moves.some((move) => move.uid === row.uid))} columns=${[
      imaginedPod, answer.placements.some((row) => row.moved_from) && node("From", "moved_from"), node("On", "node"), ["Why", (row) => row.reason, "detail soft"],
    ]} />
    ${answer.omitted > 0 && html`<p class="soft">${count(answer.omitted, "more row")} would not fit in the answer.</p>`}`;
}

// The request is made here, so its lines and paths would mean nothing to the user.
function reworded(problem) {
  problem.message = problem.message.replace(/^<request>:\d+: ([\w.[\]]+: )?/, "").replace(/^<manifests>:/, "line ");
  throw problem;
}

export function WhatIf({ params: { ask, ...params } }) {
  const name = Object.hasOwn(QUESTIONS, ask) ? ask : "fit";
  const { title, intro, fields, question, text, example } = QUESTIONS[name];
  const request = (draft) => JSON.stringify({ base: given({ time: draft.at }), questions: [question(draft)] });
  return html`
    <div class="heading"><h1>What if</h1><span class="soft">Asked of a copy of the cluster. Nothing in the cluster changes.</span></div>
    <nav class="segments" aria-label="Questions">
      ${Object.entries(QUESTIONS).map(([key, { tab }]) => html`<a href=${link("whatif", { ask: key })} aria-current=${key === name ? "page" : null}>${tab}</a>`)}
    </nav>
    <${Trial} key=${name} view="whatif" kept=${{ ask: name }} params=${params} text=${text} unlinked=${text} example=${example} button="Ask" waiting="Trying it…"
      fields=${(draft) => html`${fields(draft)} ${field(draft, "As of", "at", "now, 2h or a time in UTC")}`}
      send=${(draft, signal) => post("whatif", {}, request(draft), signal).catch(reworded)} intro=${html`<${Empty} title=${title}>${intro}<//>`}>
      ${(result) => html`<${Answer} ...${result} />`}
    <//>`;
}

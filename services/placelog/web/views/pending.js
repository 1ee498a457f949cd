import { useAnswer } from "../answer.js";
import { count, duration, number } from "../format.js";
import { html } from "../html.js";
import { Answered, Badge, Empty, PodLink, Time, WorkloadLink } from "../parts/basics.js";
import { Filters } from "../parts/forms.js";
import { Few, Table } from "../parts/table.js";
import { link } from "../route.js";

const PAGE = 100; // as the server lists
const GLANCE = 5;
const COLUMNS = [
  ["Pod", (one) => html`<${PodLink} ...${one} />`],
  ["Workload", (one) => one.workload && html`<${WorkloadLink} ...${one} />`],
  ["Waiting", (one) => duration(one.for_ms)],
  ["Since (UTC)", (one) => html`<${Time} at=${one.since} />`, "soft"],
];

// A glance at the group, or with `offset` a page of it.
export function Group({ group, namespace, offset }) {
  const page = (start, text) => html`<a class="button" href=${link("pending", { namespace, cause: group.cause, offset: start || "" })}>${text}</a>`;
  const whole = offset !== undefined;
  return html`<section class="card group">
    <header><span class="count">${number(group.count)}</span><h2>${group.cause}</h2><${Badge} name=${group.stage} /></header>
    <${Table} label="Pods" columns=${COLUMNS} rows=${group.pods.slice(0, whole ? PAGE : GLANCE)} />
    <nav class="actions more" aria-label="Pages">
      ${!whole && group.count > GLANCE && page(0, `List all ${number(group.count)}`)}
      ${offset > 0 && page(Math.max(0, Math.min(offset, group.count) - PAGE), "Previous")}
      ${offset + PAGE < group.count && page(offset + PAGE, "Next")}
      ${whole && group.pods.length > 0 && html`<span class="soft">${number(offset + 1)} to ${number(offset + group.pods.length)} of ${number(group.count)}, the longest wait first</span>`}
    </nav>
  </section>`;
}

function Groups({ pending: { total, groups, note }, params: { namespace, cause, offset } }) {
  if (note) return html`<${Empty} title="Unknown namespace">${note}<//>`;
  if (!total) return html`<${Empty} title="No pod is pending">Every pod on record${namespace && ` in ${namespace}`} that you may see has a node.<//>`;
  const listed = cause ? groups.filter((group) => group.cause === cause) : groups;
  if (!listed.length) return html`<${Empty} title="No pod waits for that cause now">${cause}<//>`;
  return html`<${Few} items=${listed} first=${30} step=${30}>${(shown) => shown.map((group) => html`
    <${Group} key=${group.stage + group.cause} group=${group} namespace=${namespace} offset=${cause && Number(offset ?? 0)} />`)}<//>`;
}

export function Pending({ params }) {
  const { namespace, cause, offset } = params;
  const answer = useAnswer("pending", { namespace, offset: cause && offset }, 5000);
  const { total, groups } = answer.data ?? {};
  return html`
    <div class="heading">
      <h1>Pending pods</h1>
      ${total > 0 && html`<span class="soft">${count(total, "pod")}, ${count(groups.length, "cause")}. Open a pod to see what would make it fit.</span>`}
    </div>
    <${Filters} view="pending" params=${params} fields=${[["Namespace", "namespace", "all"]]}>
      ${cause && html`<a class="button" href=${link("pending", { namespace })}>All causes</a>`}
    <//>
    <${Answered} answer=${answer}>${(pending) => html`<${Groups} pending=${pending} params=${params} />`}<//>`;
}

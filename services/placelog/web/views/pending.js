import { useAnswer } from "../answer.js";
import { count, duration, number } from "../format.js";
import { html } from "../html.js";
import { Answered, Badge, Empty, Few, Field, PodLink, Table, Time, withValues } from "../parts/basics.js";
import { go } from "../route.js";

function Group({ group }) {
  const unlisted = group.count - group.pods.length;
  return html`<section class="card group">
    <header><span class="count">${number(group.count)}</span><h2>${group.cause}</h2><${Badge} name=${group.stage} /></header>
    <${Few} items=${group.pods} first=${5}>${(pods) => html`<${Table} label="Pods" headers=${["Pod", "Workload", "Waiting", "Since (UTC)"]}>
      ${pods.map((one) => html`<tr key=${one.uid}>
        <td><${PodLink} pod=${one.pod} uid=${one.uid} /></td><td class="soft">${one.workload}</td>
        <td>${duration(one.for_ms)}</td><td class="soft"><${Time} at=${one.since} /></td>
      </tr>`)}
    <//>`}<//>
    ${unlisted > 0 && html`<p class="soft">Only the ${group.pods.length} that have waited longest are listed. Choose a namespace to see others.</p>`}
  </section>`;
}

export function Pending({ params: { namespace } }) {
  const answer = useAnswer("pending", { namespace }, 5000);
  const { total, groups } = answer.data ?? {};
  return html`
    <div class="heading">
      <h1>Pending pods</h1>
      ${total > 0 && html`<span class="soft">${count(total, "pod")}, ${count(groups.length, "cause")}. Open a pod to see what would make it fit.</span>`}
    </div>
    <form class="filters" onSubmit=${withValues((values) => go("pending", values))}>
      <${Field} label="Namespace" name="namespace" value=${namespace} placeholder="all" /><button>Filter</button>
    </form>
    <${Answered} answer=${answer}>${() => total
      ? html`<${Few} items=${groups} first=${30} step=${30}>${(shown) => shown.map((group) => html`<${Group} key=${group.stage + group.cause} group=${group} />`)}<//>`
      : html`<div class="card"><${Empty} title="No pod is pending">Every pod on record${namespace && ` in ${namespace}`} that you may see has a node.<//></div>`}
    <//>`;
}

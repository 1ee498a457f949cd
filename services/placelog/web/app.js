import { useAnswer, useChange, useEvent } from "./answer.js";
import { hasToken, setToken } from "./api.js";
import { html, render, useLayoutEffect, useRef, useState } from "./html.js";
import { Empty } from "./parts/basics.js";
import { Age, Holdups } from "./parts/health.js";
import { SignIn } from "./parts/sign-in.js";
import { forgetTrials } from "./parts/trial.js";
import { askAgain, go, link, useRoute } from "./route.js";
import { Changes } from "./views/changes.js";
import { Decisions } from "./views/decisions.js";
import { NodePage } from "./views/node.js";
import { Nodes } from "./views/nodes.js";
import { Pending } from "./views/pending.js";
import { PodPage } from "./views/pod.js";
import { Queues } from "./views/queues.js";
import { Replay } from "./views/replay.js";
import { Search } from "./views/search.js";
import { Stats } from "./views/stats.js";
import { WhatIf } from "./views/whatif.js";
import { WorkloadPage } from "./views/workload.js";

// Those with a name have a tab.
const VIEWS = new Map(Object.entries({
  decisions: [Decisions, "Decisions"],
  pending: [Pending, "Pending"],
  queues: [Queues, "Queues"],
  nodes: [Nodes, "Nodes"],
  changes: [Changes, "Changes"],
  stats: [Stats, "Stats"],
  whatif: [WhatIf, "What if"],
  replay: [Replay, "Replay"],
  search: [Search],
  pod: [PodPage],
  workload: [WorkloadPage],
  node: [NodePage],
}));
const THEME = "placelog-theme";
const STALLED_MS = 8000;

function NoSuchView() {
  return html`<${Empty} title="There is no such page">Start from <a href=${link("decisions")}>the latest decisions</a>.<//>`;
}

function Find({ text }) {
  const input = useRef();
  useEvent("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    input.current.focus();
    input.current.select();
  });
  useLayoutEffect(() => {
    if (text) input.current.value = text;
  }, [text]);
  function submit(event) {
    event.preventDefault();
    if (input.current.value.trim()) go("search", { text: input.current.value.trim() });
  }
  return html`<form class="find" role="search" onSubmit=${submit}>
    <input ref=${input} aria-label="Find a pod or workload" aria-keyshortcuts="/" placeholder="Find a pod or workload" spellcheck=${false} autocapitalize="off" />
    <kbd aria-hidden="true">/</kbd>
  </form>`;
}

function Theme() {
  function choose(event) {
    document.documentElement.dataset.theme = event.target.value;
    localStorage.setItem(THEME, event.target.value);
  }
  return html`<select aria-label="Theme" value=${document.documentElement.dataset.theme} onChange=${choose}>
    <option value="auto">Auto</option><option value="light">Light</option><option value="dark">Dark</option>
  </select>`;
}

function Shell({ signOut }) {
  const { view, params } = useRoute();
  const overview = useAnswer("overview", {}, 3000, STALLED_MS);
  const { data, problem, receivedMs } = overview;
  useChange(Boolean(problem), (failed) => failed && askAgain()); // other requests may hang on connections that are dead
  const now = data && (() => Date.parse(data.freshness.now) + (data.freshness.archive ? 0 : Date.now() - receivedMs));

  const [View, tab] = VIEWS.get(view) ?? [NoSuchView, "Not found"];
  const title = tab ?? params.name ?? params.text ?? view;
  const page = JSON.stringify([view, title, !tab && [params.namespace, params.uid, params.decision]]);
  const main = useRef();
  useChange(page, () => main.current.focus({ preventScroll: true }));
  useLayoutEffect(() => {
    document.title = `${title} · placelog`;
  }, [title]);

  return html`
    <button class="skip" onClick=${() => main.current.focus()}>Skip to content</button>
    <header class="top">
      <a class="brand" href=${link("decisions")}><img src="icon.svg" alt="" width="20" height="20" />placelog</a>
      <${Find} text=${params.text} />
      <${Age} overview=${overview} />
      <div class="actions"><${Theme} />${hasToken() && html`<button onClick=${signOut}>Sign out</button>`}</div>
      <nav aria-label="Views">
        ${[...VIEWS].map(([name, [, label]]) => label && html`<a href=${link(name)} aria-current=${name === view ? "page" : null}>${label}</a>`)}
      </nav>
    </header>
    <${Holdups} overview=${overview} />
    <main ref=${main} tabindex="-1"><${View} key=${page} params=${params} overview=${data} reachable=${!problem} now=${now} /></main>`;
}

const SANDBOX_KEY = "placelog-sandbox";
const inSandbox = () => sessionStorage.getItem(SANDBOX_KEY) === "true";

function App() {
  const [refusal, setRefusal] = useState(null);
  useEvent("unauthenticated", (event) => {
    const reason = hasToken() ? event.detail.message : "";
    if (event.detail.message.startsWith("this is a sandbox")) sessionStorage.setItem(SANDBOX_KEY, "true");
    setToken("");
    setRefusal((earlier) => earlier ?? { reason, sandbox: inSandbox() });
  });
  function signIn(token) {
    setToken(token);
    setRefusal(null);
  }
  function signOut() {
    forgetTrials();
    setToken("");
    setRefusal({ reason: "", sandbox: inSandbox() });
  }
  return refusal ? html`<${SignIn} ...${refusal} onToken=${signIn} />` : html`<${Shell} signOut=${signOut} />`;
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "auto";
render(html`<${App} />`, document.getElementById("app"));

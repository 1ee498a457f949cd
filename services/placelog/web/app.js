import { useAnswer } from "./answer.js";
import { hasToken, setToken } from "./api.js";
import { html, render, useLayoutEffect, useRef, useState } from "./html.js";
import { Empty } from "./parts/basics.js";
import { Age, Holdups } from "./parts/health.js";
import { SignIn } from "./parts/sign-in.js";
import { go, link, splitPod, useRoute } from "./route.js";
import { Decisions } from "./views/decisions.js";
import { NodePage } from "./views/node.js";
import { Nodes } from "./views/nodes.js";
import { Pending } from "./views/pending.js";
import { PodPage } from "./views/pod.js";
import { Replay } from "./views/replay.js";

const VIEWS = new Map(Object.entries({ decisions: Decisions, pending: Pending, pod: PodPage, nodes: Nodes, node: NodePage, replay: Replay }));
const TABS = { decisions: "Decisions", pending: "Pending", nodes: "Nodes", replay: "Replay" };
const THEME = "placelog-theme";

function NoSuchView() {
  return html`<${Empty} title="There is no such page">Start from <a href=${link("decisions")}>the latest decisions</a>.<//>`;
}

function FindPod() {
  const input = useRef();
  useLayoutEffect(() => {
    function shortcut(event) {
      if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
      event.preventDefault();
      input.current.focus();
    }
    addEventListener("keydown", shortcut);
    return () => removeEventListener("keydown", shortcut);
  }, []);
  function submit(event) {
    event.preventDefault();
    const pod = input.current.value.trim();
    input.current.value = "";
    if (pod) go("pod", splitPod(pod));
  }
  return html`<form class="find" role="search" onSubmit=${submit}>
    <input ref=${input} aria-label="Explain a pod" aria-keyshortcuts="/" placeholder="Explain a pod: namespace/name" spellcheck=${false} autocapitalize="off" />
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
  const overview = useAnswer("overview", {}, 3000);
  const View = VIEWS.get(view) ?? NoSuchView;
  const subject = view === "pod" || view === "node" ? params.name : "";
  const page = JSON.stringify([view, subject, view === "pod" && [params.namespace, params.uid, params.decision]]);
  const main = useRef();
  const firstPage = useRef(page);
  useLayoutEffect(() => {
    document.title = `${subject || (VIEWS.has(view) && TABS[view]) || "Not found"} · placelog`;
    if (page === firstPage.current) return;
    firstPage.current = null;
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page]);

  return html`
    <button class="skip" onClick=${() => main.current.focus()}>Skip to content</button>
    <header class="top">
      <a class="brand" href=${link("decisions")}><img src="icon.svg" alt="" width="20" height="20" />placelog</a>
      <nav aria-label="Views">
        ${Object.entries(TABS).map(([name, label]) => html`<a href=${link(name)} aria-current=${name === view ? "page" : null}>${label}</a>`)}
      </nav>
      <${FindPod} />
      <${Age} overview=${overview} />
      <${Theme} />
      ${hasToken() && html`<button onClick=${signOut}>Sign out</button>`}
    </header>
    <${Holdups} overview=${overview} />
    <main ref=${main} tabindex="-1"><${View} key=${page} params=${params} overview=${overview.data} /></main>`;
}

const SANDBOX_KEY = "placelog-sandbox";
const inSandbox = () => sessionStorage.getItem(SANDBOX_KEY) === "true";

function App() {
  const [refusal, setRefusal] = useState(null);
  useLayoutEffect(() => {
    function refused(event) {
      const reason = hasToken() ? event.detail.message : "";
      if (event.detail.message.startsWith("this is a sandbox")) sessionStorage.setItem(SANDBOX_KEY, "true");
      setToken("");
      setRefusal((earlier) => earlier ?? { reason, sandbox: inSandbox() });
    }
    addEventListener("unauthenticated", refused);
    return () => removeEventListener("unauthenticated", refused);
  }, []);
  function signIn(token) {
    setToken(token);
    setRefusal(null);
  }
  function signOut() {
    setToken("");
    setRefusal({ reason: "", sandbox: inSandbox() });
  }
  return refusal ? html`<${SignIn} ...${refusal} onToken=${signIn} />` : html`<${Shell} signOut=${signOut} />`;
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "auto";
render(html`<${App} />`, document.getElementById("app"));

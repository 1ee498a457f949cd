import { sentence } from "../format.js";
import { html, useLayoutEffect, useRef, useState } from "../html.js";
import { withValues } from "./forms.js";

export function SignIn({ reason, sandbox, onToken }) {
  const [fault, setFault] = useState(reason);
  const input = useRef();
  useLayoutEffect(() => input.current.focus(), []);
  function submit(values) {
    const token = values.token.replace(/^Bearer\s+/i, "");
    if (/^[!-~]+$/.test(token)) onToken(token);
    else setFault("a token has no spaces and only ASCII characters; copy it again");
  }
  return html`<main class="sign-in"><form class="card" onSubmit=${withValues(submit)}>
    <h1>Sign in to placelog</h1>
    ${sandbox
      ? html`<p>This is a sandbox. Paste the value of its <code>PLACELOG_SANDBOX_TOKEN</code>, never a Kubernetes token.</p>`
      : html`<p>Paste a Kubernetes bearer token. You will see the namespaces whose pods it may list.</p>
        <pre>kubectl create token SERVICE-ACCOUNT -n NAMESPACE</pre>`}
    ${fault && html`<div class="notice bad" role="alert">${sentence(fault)}</div>`}
    <label>Bearer token<input ref=${input} name="token" type="password" autocomplete="off" required /></label>
    <button class="primary">Sign in</button>
    <p class="soft">The token stays in this tab, and is forgotten when the tab closes.</p>
  </form></main>`;
}

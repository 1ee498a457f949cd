import { isoTime, spanMs } from "../format.js";
import { html, useLayoutEffect, useRef, useState } from "../html.js";
import { go, link } from "../route.js";

// It takes `value` only when that changes, so that a refresh of the view spares what is being typed.
export function Field({ label, name, value = "", placeholder, choices, rows, ...more }) {
  const control = useRef();
  useLayoutEffect(() => {
    if (control.current.value !== value) control.current.value = value;
  }, [value, String(choices)]);
  return html`<label>${label}${choices
    ? html`<select ref=${control} name=${name} ...${more}>
        ${placeholder && html`<option value="">${placeholder}</option>`}${choices.map((one) => html`<option>${one}</option>`)}
      </select>`
    : html`<${rows ? "textarea" : "input"} ref=${control} name=${name} rows=${rows} placeholder=${placeholder} spellcheck=${false} autocapitalize="off" ...${more} />`}</label>`;
}

// A submit handler that calls `use` with the form's trimmed values.
export const withValues = (use) => (event) => {
  event.preventDefault();
  use(Object.fromEntries([...new FormData(event.currentTarget)].map(([name, value]) => [name, value.trim()])));
};

// Each field is [label, name, placeholder, choices]. Sending the form puts them in the address.
export function Filters({ view, params, fields, kept, button = "Filter", children }) {
  return html`<form class="filters" aria-label="Filters" onSubmit=${withValues((values) => go(view, { ...kept, ...values }))}>
    ${fields.map(([label, name, placeholder, choices]) => html`<${Field} ...${{ label, name, placeholder, choices }} value=${params[name]} />`)}
    <button class="primary">${button}</button>
    ${fields.some(([, name]) => params[name]) && html`<a class="button" href=${link(view, kept)}>Clear</a>`}
    ${children}
  </form>`;
}

// "10m" means other times to whoever opens the link later. `now` is the server's, as an archive's is long past.
export function FixedLink({ view, params, now, since = params.since }) {
  const [copied, setCopied] = useState(null);
  if (!now) return null;
  if (copied === location.hash) return html`<span class="soft" role="status">Link copied</span>`;
  const isFixed = (text) => text && text !== "now" && spanMs(text) === null;
  if (isFixed(params.until) ? !since || isFixed(since) : !since && !params.until) return null;
  async function copy() {
    const fixed = (text) => (isFixed(text) ? text : isoTime(Math.round(now() - spanMs(text))));
    go(view, { ...params, since: since && fixed(since), until: fixed(params.until) });
    // Only a page on HTTPS or localhost has a clipboard. The address holds the link either way.
    await navigator.clipboard?.writeText(location.href).then(() => setCopied(location.hash), () => {});
  }
  return html`<button type="button" onClick=${copy}>Copy link with fixed times</button>`;
}

// A form whose answer takes work: a replay or a what-if. What was typed, and the answer, outlive a visit to
// another view. A link fills the form but does not send it, as that can keep the server busy for minutes.
import { useEvent } from "../answer.js";
import { html, useLayoutEffect, useState } from "../html.js";
import { adjust } from "../route.js";
import { Failure, Loading, useReveal } from "./basics.js";

const LONGEST_LINKED = 8000;
const trials = new Map();

export function forgetTrials() {
  for (const trial of trials.values()) trial.running?.abort();
  trials.clear();
}

function useTrial(name) {
  const [, redraw] = useState();
  useEvent("trial", () => redraw({}));
  if (!trials.has(name)) trials.set(name, { draft: {} });
  const trial = trials.get(name);
  return [trial, (change) => [Object.assign(trial, change), dispatchEvent(new Event("trial"))]];
}

const filled = (values) => JSON.stringify(Object.entries(values).filter(([, value]) => value).sort());

// `fields(draft)` draws the form, and `send(draft, signal)` asks. `text` names the field that `example` fills,
// and `unlinked` one that is kept out of the address.
export function Trial({ view, kept = {}, params, fields, text, unlinked, example, button, send, waiting, intro, children }) {
  const [trial, update] = useTrial(view + filled(kept));
  const [news, setNews] = useState(null);
  const { draft, running, problem, result, asked, replaced } = trial;
  function replace(next) {
    const loses = draft[text] && ![next[text], example].includes(draft[text]);
    update({ draft: next, replaced: loses ? draft[text] : next[text] === replaced ? "" : replaced });
  }
  useLayoutEffect(() => {
    if (![filled({}), trial.linked].includes(filled(params))) replace(params);
    trial.linked = filled(params);
  }, [filled(params)]);

  async function submit(event) {
    event.preventDefault();
    if (running) return;
    const linked = Object.fromEntries(Object.entries(draft).filter(([name, value]) => name !== unlinked && value.length <= LONGEST_LINKED));
    const stop = new AbortController();
    update({ running: stop, problem: null, linked: filled(linked) });
    adjust(view, { ...kept, ...linked });
    const outcome = await send(draft, stop.signal).then((result) => ({ result, asked: draft }), (problem) => ({ problem }));
    update({ running: null, ...(!stop.signal.aborted && outcome) });
    if (!stop.signal.aborted) setNews(outcome);
  }
  const typed = (event) => update({ draft: Object.fromEntries(new FormData(event.currentTarget)) });
  const old = result && filled(asked) !== filled(draft);
  return html`<div class="columns narrow-first">
    <form class="card trial" onSubmit=${submit} onInput=${typed}>
      ${fields(draft)}
      <div class="filters">
        <button class="primary" aria-disabled=${Boolean(running)}>${button}</button>
        <button type="button" aria-disabled=${!running} onClick=${() => running?.abort()}>Cancel</button>
        ${example && html`<button type="button" onClick=${() => replace({ ...draft, [text]: example })}>Use an example</button>`}
        ${replaced && html`<button type="button" onClick=${() => replace({ ...draft, [text]: replaced })}>Put back what was there</button>`}
      </div>
      ${text !== unlinked && draft[text]?.length > LONGEST_LINKED && html`<p class="soft">This text is too long to be part of the page's link.</p>`}
    </form>
    <div ref=${useReveal(news)} class="outcome">
      ${running && html`<${Loading} text=${waiting} />`}
      ${problem && html`<${Failure} problem=${problem} />`}
      ${old && html`<p class="notice warn" role="status"><span><b>This result is old:</b> the form has changed since.</span>
        <button onClick=${() => replace(asked)}>Show its form</button></p>`}
      ${result ? html`<div class=${old || running ? "old" : ""}>${children(result, old)}</div>` : !running && !problem && intro}
    </div>
  </div>`;
}

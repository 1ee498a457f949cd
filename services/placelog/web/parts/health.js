// How old the data is, and what holds scheduling up.
import { duration, moment, sentence } from "../format.js";
import { html, useEffect, useState } from "../html.js";

const OLD_MS = 20_000;

// The age goes by this browser's clock too, so that it grows while no answer comes.
function useAge({ data, receivedMs }) {
  const [, tick] = useState();
  useEffect(() => {
    const timer = setInterval(() => tick({}), 1000);
    return () => clearInterval(timer);
  }, []);
  return data?.freshness.age_ms == null ? null : data.freshness.age_ms + Math.max(0, Date.now() - receivedMs);
}

export function Age({ overview }) {
  const { data, problem } = overview;
  const age = useAge(overview);
  if (!data) return null;
  const { stall, problems, services, archive, as_of: asOf } = data.freshness;
  const tone = problem ? "bad" : archive ? "plain" : age === null || age > OLD_MS || problems.length ? "warn" : "good";
  const text = archive ? `Ends ${moment(asOf)} UTC`
    : stall && !problem ? `Pods waiting ${duration(stall.waited_ms)}`
    : age === null ? "No data yet"
    : `Data ${age < 1000 ? "<1s" : duration(age)} old`;
  return html`<div class="age" title=${services.map((one) => `${one.role}: ${one.state}`).join("\n")}>
    <span class="soft">${archive ? "archive" : "cluster"}</span><b>${archive || data.cluster}</b>
    ${data.mode === "shadow" && html`<span class="badge busy">shadow</span>`}
    <span class="dot ${tone}" /><span class="age-text">${text}</span>
  </div>`;
}

export function Holdups({ overview: { data, problem } }) {
  if (problem) {
    const asOf = data?.freshness.as_of;
    return html`<div class="banner bad" role="alert">
      <b>This page is not updating.</b> ${problem.message} ${asOf && `What it shows is from ${moment(asOf)} UTC or before.`}
    </div>`;
  }
  if (!data?.freshness.problems.length) return null;
  const heldUp = data.freshness.stall || data.freshness.services.some((service) => service.state !== "up");
  return html`<div class="banner warn" role="status">
    <b>${data.mode === "shadow" ? "Recording" : "Scheduling"} ${heldUp ? "is held up" : "goes on"}.</b>
    ${data.freshness.problems.map((text) => ` ${sentence(text).replace(/\.$/, "")}.`)} <code>placelog status</code> says more.
  </div>`;
}

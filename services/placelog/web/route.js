// The whole state of a view is in the address, as #/VIEW?PARAMS, so that every view can be shared.
import { useLayoutEffect, useState } from "./html.js";

export function queryString(params = {}) {
  const given = Object.entries(params).filter(([, value]) => value !== "" && value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const link = (view, params) => `#/${view}${queryString(params)}`;

// NAMESPACE/NAME, or a name alone.
export function splitPod(pod) {
  const slash = pod.indexOf("/");
  return { namespace: pod.slice(0, Math.max(slash, 0)), name: pod.slice(slash + 1) };
}

export const podLink = (pod, uid, decision) => link("pod", { ...splitPod(pod), uid, decision });

export function go(view, params) {
  location.hash = link(view, params);
}

// For small adjustments, which should not fill the Back button's history.
export function adjust(view, params) {
  if (current().view === view) location.replace(link(view, params));
}

function current() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view: view || "decisions", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function useRoute() {
  const [route, setRoute] = useState(current);
  useLayoutEffect(() => {
    const changed = () => setRoute(current());
    addEventListener("hashchange", changed);
    return () => removeEventListener("hashchange", changed);
  }, []);
  return route;
}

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

export const askAgain = () => dispatchEvent(new Event("ask-again"));

// Sending a form as it was changes no address, but still asks for a fresh answer.
export function go(view, params) {
  if (location.hash === link(view, params)) askAgain();
  else location.hash = link(view, params);
}

// For small adjustments, which should not fill the Back button's history.
export function adjust(view, params) {
  if (current().view !== view) return;
  history.replaceState(history.state, "", link(view, params));
  dispatchEvent(new Event("hashchange"));
}

function current() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  return { view: view || "decisions", params: Object.fromEntries(new URLSearchParams(query)), entry: history.state.entry };
}

// A browser scrolls back before the view has its data, and so stops short.
history.scrollRestoration = "manual";
const places = new Map();

function returnTo(top) {
  const growing = new ResizeObserver(() => {
    scrollTo(0, top);
    if (scrollY >= top - 1) growing.disconnect();
  });
  growing.observe(document.body);
  const listening = new AbortController();
  const stop = () => [growing.disconnect(), listening.abort()];
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, stop, { signal: listening.signal });
  return stop;
}

export function useRoute() {
  const [route, setRoute] = useState(current);
  useLayoutEffect(() => {
    function changed() {
      places.set(route.entry, scrollY);
      setRoute(current());
    }
    addEventListener("hashchange", changed);
    const stop = returnTo(places.get(route.entry) ?? 0);
    return () => [removeEventListener("hashchange", changed), stop()];
  }, [route.entry]);
  return route;
}

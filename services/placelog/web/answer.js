// Hooks that keep a view's data current.
import { get } from "./api.js";
import { useEffect, useRef, useState } from "./html.js";

const LEAST_GAP_MS = 400;

export function useTabShown() {
  const [shown, setShown] = useState(!document.hidden);
  useEffect(() => {
    const changed = () => setShown(!document.hidden);
    document.addEventListener("visibilitychange", changed);
    return () => document.removeEventListener("visibilitychange", changed);
  }, []);
  return shown;
}

// Asks once, again every `everyMs` while the tab is shown, and on refresh(). A null path asks nothing.
// If asking again fails, the last data stays beside the problem, unless it is gone or forbidden.
export function useAnswer(path, params = {}, everyMs = 0) {
  const key = JSON.stringify([path, params]);
  const [state, setState] = useState({});
  const refresh = useRef(() => {});
  const shown = useTabShown();

  useEffect(() => {
    if (!path) return undefined;
    const stop = new AbortController();
    let busy = false;
    let wanted = false;
    async function ask() {
      wanted = true;
      if (busy) return;
      busy = true;
      while (wanted && !stop.signal.aborted) {
        wanted = false;
        const result = await get(path, params, stop.signal).then((data) => ({ data }), (problem) => ({ problem }));
        if (stop.signal.aborted) return;
        const keep = ![403, 404].includes(result.problem?.status);
        setState((old) => ({ key, data: keep && old.key === key ? old.data : undefined, ...result }));
        await new Promise((resolve) => setTimeout(resolve, LEAST_GAP_MS));
      }
      busy = false;
    }
    refresh.current = ask;
    ask();
    return () => stop.abort();
  }, [key]);

  const mine = state.key === key ? state : {};
  const repeats = everyMs > 0 && shown && mine.problem?.status !== 400;
  useEffect(() => {
    const timer = repeats ? setInterval(() => refresh.current(), everyMs) : undefined;
    return () => clearInterval(timer);
  }, [repeats, everyMs]);

  return { data: mine.data, problem: mine.problem, refresh: () => refresh.current() };
}

// Hooks that keep a view's data current.
import { get } from "./api.js";
import { useEffect, useLayoutEffect, useRef, useState } from "./html.js";

const LEAST_GAP_MS = 400;
const RETRY_MS = 3000;

export function useEvent(type, listener) {
  useLayoutEffect(() => {
    addEventListener(type, listener);
    return () => removeEventListener(type, listener);
  });
}

export function useTabShown() {
  const [shown, setShown] = useState(!document.hidden);
  useEvent("visibilitychange", () => setShown(!document.hidden));
  return shown;
}

// Calls `react` when `value` changes, and not at first.
export function useChange(value, react) {
  const last = useRef(value);
  useLayoutEffect(() => {
    if (last.current !== value) react(last.current);
    last.current = value;
  }, [value]);
}

// Asks once, again every `everyMs` while the tab is shown, and on refresh(). A null path asks nothing.
// If asking again fails, the last data stays beside the problem, unless it is gone or forbidden.
// `asking` changes when the user asks anew, and not when the answer is only kept current.
export function useAnswer(path, params = {}, everyMs = 0, patienceMs = undefined) {
  const key = JSON.stringify([path, params]);
  const [state, setState] = useState({});
  const [turn, setTurn] = useState(0);
  const refresh = useRef(() => {});
  const shown = useTabShown();
  useEvent("ask-again", () => setTurn(turn + 1));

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
        const result = await get(path, params, stop.signal, patienceMs).then((data) => ({ data, receivedMs: Date.now() }), (problem) => ({ problem }));
        if (stop.signal.aborted) return;
        const keep = ![403, 404].includes(result.problem?.status);
        setState((old) => ({ ...(keep && old.key === key && old), key, turn, problem: undefined, ...result }));
        await new Promise((resolve) => setTimeout(resolve, LEAST_GAP_MS));
      }
      busy = false;
    }
    refresh.current = ask;
    ask();
    return () => stop.abort();
  }, [key, turn]);

  const mine = state.key === key ? state : {};
  const period = mine.problem?.passing ? RETRY_MS : mine.problem?.status === 400 ? 0 : everyMs;
  useEffect(() => {
    const timer = period && shown ? setInterval(() => refresh.current(), period) : undefined;
    return () => clearInterval(timer);
  }, [period, shown]);

  useChange(shown, () => shown && period && refresh.current());

  const { data, problem, receivedMs } = mine;
  return { data, problem, receivedMs, asking: key + mine.turn, busy: mine.turn !== turn, refresh: () => refresh.current() };
}

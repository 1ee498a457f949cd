// Calls to the HTTP API. Paths are relative, so that the page also works under a proxy's prefix.
import { duration } from "./format.js";
import { queryString } from "./route.js";

const TOKEN = "placelog-token";
const RECONNECT_MS = 3000;
const PATIENCE_MS = 70_000; // the server gives up after a minute
const SILENT_STREAM_MS = 25_000; // the server says something every ten seconds
const ADVICE = "Check that it is running, and any port-forward to it.";

export class Problem extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
    this.passing = status === 0 || status === 429 || status >= 500;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

async function call(path, params, options) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response;
  try {
    response = await fetch(`api/v1/${path}${queryString(params)}`, { ...options, headers });
  } catch {
    throw new Problem(0, `placelog does not answer. ${ADVICE}`);
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const problem = new Problem(response.status, body?.message ?? `The server answered with status ${response.status}.`);
  if (response.status === 401) dispatchEvent(new CustomEvent("unauthenticated", { detail: problem }));
  throw problem;
}

async function json(response) {
  return response.json().catch(() => {
    throw new Problem(0, "The answer was cut short, or is not from placelog.");
  });
}

// A stalled connection neither answers nor fails.
export async function get(path, params, signal, patienceMs = PATIENCE_MS) {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), patienceMs);
  try {
    return await json(await call(path, params, { signal: AbortSignal.any([signal, late.signal]) }));
  } catch (problem) {
    throw late.signal.aborted ? new Problem(0, `placelog gave no answer within ${duration(patienceMs)}. ${ADVICE}`) : problem;
  } finally {
    clearTimeout(timer);
  }
}

export const post = async (path, params, body, signal) => json(await call(path, params, { method: "POST", body, signal }));

// Server-sent events, read with fetch because EventSource cannot send a token. Runs until `signal` aborts.
export async function followDecisions(params, signal, onNews, onConnected) {
  while (!signal.aborted) {
    const silent = new AbortController();
    let timer;
    function heard() {
      clearTimeout(timer);
      timer = setTimeout(() => silent.abort(), SILENT_STREAM_MS);
    }
    try {
      heard();
      const response = await call("history/stream", params, { signal: AbortSignal.any([signal, silent.signal]) });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      onConnected(true);
      onNews(); // whatever was decided before the stream opened
      let unfinished = "";
      for (let part = await reader.read(); !part.done; part = await reader.read()) {
        heard();
        const lines = (unfinished + part.value).split("\n");
        unfinished = lines.pop();
        if (lines.includes("event: decision")) onNews();
      }
    } catch {
      // The view's own requests meet the same fault, and show it.
    }
    clearTimeout(timer);
    if (signal.aborted) return;
    onConnected(false);
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

// Calls to the HTTP API. Paths are relative, so that the page also works under a proxy's prefix.
import { queryString } from "./route.js";

const TOKEN = "placelog-token";
const RECONNECT_MS = 3000;

export class Problem extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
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
    throw new Problem(0, "placelog does not answer. Check that it is running, and any port-forward to it.");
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

export const get = async (path, params, signal) => json(await call(path, params, { signal }));

export const post = async (path, params, body, signal) => json(await call(path, params, { method: "POST", body, signal }));

// Server-sent events, read with fetch because EventSource cannot send a token. Runs until `signal` aborts.
export async function followDecisions(params, signal, onNews, onConnected) {
  while (!signal.aborted) {
    try {
      const response = await call("history/stream", params, { signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      onConnected(true);
      onNews(); // whatever was decided before the stream opened
      let unfinished = "";
      for (let part = await reader.read(); !part.done; part = await reader.read()) {
        const lines = (unfinished + part.value).split("\n");
        unfinished = lines.pop();
        if (lines.includes("event: decision")) onNews();
      }
    } catch {
      // The view's own requests meet the same fault, and show it.
    }
    if (signal.aborted) return;
    onConnected(false);
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

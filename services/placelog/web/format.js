export const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 2 });

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  const s = Math.floor(ms / 1000);
  const two = (large, largeUnit, small, smallUnit) => `${Math.floor(large)}${largeUnit}` + (small ? `${small}${smallUnit}` : "");
  if (s < 60) return `${s}s`;
  if (s < 3600) return two(s / 60, "m", s % 60, "s");
  if (s < 86400) return two(s / 3600, "h", Math.floor(s / 60) % 60, "m");
  return two(s / 86400, "d", Math.floor(s / 3600) % 24, "h");
}

// In UTC, as the commands print it, so that a link reads the same for everyone.
export const moment = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");

export const isoTime = (ms) => new Date(ms).toISOString().replace(".000", "");

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const SPAN = /(\d{1,9}(?:\.\d+)?)(ms|[smhdw])/g;

// Of a span as the server reads it, such as 1h30m; null for other text.
export function spanMs(text) {
  if (!text || text.replace(SPAN, "")) return null;
  return [...text.matchAll(SPAN)].reduce((total, [, value, unit]) => total + value * UNIT_MS[unit], 0);
}

export const percent = (share) => (share === null ? "none" : `${Math.round(share * 100)}%`);

export const resourceName = (name) => ({ cpu: "CPU", memory: "Memory", pods: "Pods" })[name] ?? name;

export function amount(resource, value) {
  if (resource === "cpu") return (value / 1000).toLocaleString("en-US", { maximumFractionDigits: 3 });
  if (!/^(memory|ephemeral-storage|hugepages-)/.test(resource)) return number(value);
  const power = Math.min(4, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return number(value / 1024 ** power) + ["", "Ki", "Mi", "Gi", "Ti"][power];
}

export const amounts = (byResource) => Object.entries(byResource)
  .filter(([name]) => name !== "pods")
  .map(([name, value]) => `${amount(name, value)} ${name === "cpu" ? "CPU" : name}`).join(", ");

// kube-scheduler's message without its part about preemption.
export const gist = (message) => message.split(" no new claims to deallocate, ")[0];

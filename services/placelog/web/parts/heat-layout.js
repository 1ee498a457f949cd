// Where each node's cell goes, and how the cells are painted. One canvas keeps thousands of nodes quick.
import { count } from "../format.js";

const HEADING = 26;
const BETWEEN_ZONES = 10;
const MOST_HEADINGS = 24;
const SIZES = [
  { upTo: 60, width: 150, height: 60, gap: 6, labelled: true },
  { upTo: 500, width: 28, height: 28, gap: 3 },
  { upTo: 2000, width: 15, height: 15, gap: 2 },
  { upTo: Infinity, width: 9, height: 9, gap: 1 },
];
const byName = new Intl.Collator("en", { numeric: true }).compare;

export const STEPS = 6;

// Each cell is {node: position in usage.nodes, x, y, row, column}.
export function layOut(usage, width) {
  const size = SIZES.find((one) => usage.nodes.length <= one.upTo);
  const columns = Math.max(1, Math.floor((width - 4 + size.gap) / (size.width + size.gap)));
  const tooMany = new Set(usage.zones).size > MOST_HEADINGS;
  const zones = new Map();
  usage.zones.forEach((zone, node) => {
    const name = tooMany ? "All zones" : zone || "No zone";
    if (!zones.has(name)) zones.set(name, []);
    zones.get(name).push(node);
  });
  const layout = { size, width, height: 0, headings: [], rows: [], cellOf: new Map() };
  for (const name of [...zones.keys()].sort(byName)) {
    const nodes = zones.get(name).sort((a, b) => byName(usage.nodes[a], usage.nodes[b]));
    layout.headings.push({ name, nodes, y: layout.height });
    layout.height += HEADING;
    for (let start = 0; start < nodes.length; start += columns) {
      const place = (node, column) => ({ node, column, row: layout.rows.length, x: 2 + column * (size.width + size.gap), y: layout.height });
      const cells = nodes.slice(start, start + columns).map(place);
      for (const cell of cells) layout.cellOf.set(usage.nodes[cell.node], cell);
      layout.rows.push(cells);
      layout.height += size.height + size.gap;
    }
    layout.height += BETWEEN_ZONES;
  }
  return layout;
}

export function cellAt({ rows, size }, x, y) {
  const row = rows.find(([first]) => y >= first.y && y < first.y + size.height + size.gap);
  return row?.[Math.floor((x - 2) / (size.width + size.gap))];
}

// The cell that a key leads to; undefined if the key is not for moving.
export function cellAfter({ rows }, from, key) {
  const inRow = (row) => rows[row]?.[Math.min(from.column, rows[row].length - 1)] ?? from;
  switch (key) {
    case "ArrowRight": return rows[from.row][from.column + 1] ?? rows[from.row + 1]?.[0] ?? from;
    case "ArrowLeft": return rows[from.row][from.column - 1] ?? rows[from.row - 1]?.at(-1) ?? from;
    case "ArrowDown": return inRow(from.row + 1);
    case "ArrowUp": return inRow(from.row - 1);
    case "Home": return rows[0][0];
    case "End": return rows.at(-1).at(-1);
    default: return undefined;
  }
}

// The part of a resource that is requested on these nodes; null if they have none of it.
export function shareOf(usage, resource, nodes) {
  const sum = (column) => nodes.reduce((total, node) => total + column[node], 0);
  const has = sum(usage.allocatable[resource]);
  return has ? sum(usage.requested[resource]) / has : null;
}

export const percent = (share) => (share === null ? "none" : `${Math.round(share * 100)}%`);

const stepOf = (share) => (share ? Math.min(STEPS - 1, Math.ceil(share * (STEPS - 1))) : 0);

function shortened(context, text, room) {
  let kept = text.slice(0, 40);
  while (kept.length > 1 && context.measureText(kept).width > room) kept = kept.slice(0, -1);
  return kept === text ? text : `${kept.slice(0, -1)}…`;
}

export function paint(canvas, layout, usage, resource, find) {
  const { size } = layout;
  canvas.width = Math.round(layout.width * devicePixelRatio);
  canvas.height = Math.round(layout.height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  function colour(name) {
    canvas.style.color = `var(--${name})`; // resolves light-dark(), which a canvas cannot
    return style.color;
  }
  const heat = Array.from({ length: STEPS }, (_, step) => colour(`heat-${step}`));
  const [text, soft, surface, line, mark] = ["text", "soft", "surface", "line", "warn"].map(colour);
  const family = style.fontFamily;

  context.font = `600 12px ${family}`;
  context.fillStyle = soft;
  for (const { name, nodes, y } of layout.headings) {
    context.fillText(`${name} · ${count(nodes.length, "node")} · ${percent(shareOf(usage, resource, nodes))} requested`, 2, y + 16);
  }
  const cordoned = new Set(usage.cordoned);
  for (const { node, x, y } of layout.cellOf.values()) {
    const share = shareOf(usage, resource, [node]);
    context.globalAlpha = usage.nodes[node].includes(find) ? 1 : 0.12;
    context.fillStyle = heat[stepOf(share)];
    context.strokeStyle = line;
    if (share === null) context.strokeRect(x + 0.5, y + 0.5, size.width - 1, size.height - 1);
    else context.fillRect(x, y, size.width, size.height);
    if (cordoned.has(node)) {
      const side = Math.min(size.width, 16);
      context.fillStyle = mark;
      context.fill(new Path2D(`M${x + size.width} ${y}v${side}l${-side} ${-side}z`));
    }
    if (size.labelled) {
      context.fillStyle = stepOf(share) >= 4 ? surface : text;
      context.font = `12px ${family}`;
      context.fillText(shortened(context, usage.nodes[node], size.width - 20), x + 10, y + 21);
      context.font = `600 18px ${family}`;
      context.fillText(percent(share), x + 10, y + 46);
    }
  }
}

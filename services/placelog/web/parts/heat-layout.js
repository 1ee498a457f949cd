// Where each node's cell goes, and how the cells are painted. One canvas keeps thousands of nodes quick.
import { count, percent } from "../format.js";
import { toneOf } from "./basics.js";
import { shareOf } from "./node-use.js";
import { byName } from "./table.js";

const HEADING = 26;
const BETWEEN_ZONES = 10;
const MOST_HEADINGS = 24;
const SIZES = [
  { upTo: 30, width: 130, height: 58, gap: 6, text: { inset: 10, name: [12, 21], share: [18, 45] } },
  { upTo: 200, width: 74, height: 36, gap: 3, text: { inset: 5, name: [10, 30], share: [12, 15] } },
  { upTo: 600, width: 24, height: 24, gap: 3 },
  { upTo: 2000, width: 14, height: 14, gap: 2 },
  { upTo: Infinity, width: 9, height: 9, gap: 1 },
];

// The most that each colour but the last stands for. They are closer near the top, where a busy cluster's nodes are.
export const BOUNDS = [0, 0.4, 0.65, 0.85, 0.95];

// Each cell is {node, x, y, row, column}.
export function layOut(nodes, width) {
  const size = { ...SIZES.find((one) => nodes.length <= one.upTo) };
  const columns = Math.max(1, Math.floor((width - 4 + size.gap) / (size.width + size.gap)));
  if (size.text && width) size.width = Math.floor((width - 4 + size.gap) / columns) - size.gap;
  const tooMany = new Set(nodes.map((node) => node.zone)).size > MOST_HEADINGS;
  const zones = Map.groupBy(nodes, (node) => (tooMany ? "All zones" : node.zone || "No zone"));
  const layout = { size, width, height: 0, headings: [], rows: [], cellOf: new Map() };
  for (const name of [...zones.keys()].sort(byName)) {
    const members = zones.get(name).sort((a, b) => byName(a.name, b.name));
    layout.headings.push({ name, members, y: layout.height });
    layout.height += HEADING;
    for (let start = 0; start < members.length; start += columns) {
      const place = (node, column) => ({ node, column, row: layout.rows.length, x: 2 + column * (size.width + size.gap), y: layout.height });
      const cells = members.slice(start, start + columns).map(place);
      for (const cell of cells) layout.cellOf.set(cell.node.name, cell);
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

// Generated names differ at the end. On AWS that is the end of the part before the domain.
function shortened(context, name, room) {
  const fits = (text) => context.measureText(text).width <= room;
  if (fits(name)) return name;
  let kept = name.replace(/\.[a-z][a-z0-9.-]*$/, "");
  if (fits(kept)) return kept;
  while (kept.length > 1 && !fits(`…${kept}`)) kept = kept.slice(1);
  return `…${kept}`;
}

// Nodes that are not among `found` fade.
export function paint(canvas, layout, resource, found) {
  const { size } = layout;
  canvas.width = Math.round(layout.width * devicePixelRatio);
  canvas.height = Math.round(layout.height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const colours = {};
  function colour(name) {
    if (!colours[name]) canvas.style.color = `var(--${name})`; // resolves light-dark(), which a canvas cannot
    return (colours[name] ??= style.color);
  }
  const family = style.fontFamily;

  context.font = `600 12px ${family}`;
  context.fillStyle = colour("soft");
  for (const { name, members, y } of layout.headings) {
    context.fillText(`${name} · ${count(members.length, "node")} · ${percent(shareOf(members, resource))} requested`, 2, y + 16);
  }
  for (const { node, x, y } of layout.cellOf.values()) {
    const share = shareOf([node], resource);
    const step = BOUNDS.filter((bound) => share > bound).length;
    context.globalAlpha = found.has(node) ? 1 : 0.15;
    context.fillStyle = colour(`heat-${step}`);
    if (share !== null) context.fillRect(x, y, size.width, size.height);
    const mark = node.state !== "open" && toneOf(node.state);
    if (mark || share === null) {
      context.strokeStyle = context.fillStyle = colour(mark || "line");
      context.strokeRect(x + 0.5, y + 0.5, size.width - 1, size.height - 1);
      const side = mark ? Math.min(size.width, size.height > 40 ? 18 : 13) : 0;
      context.fill(new Path2D(`M${x + size.width} ${y}v${side}l${-side} ${-side}z`));
    }
    if (size.text) {
      const { inset, name: [nameSize, nameY], share: [shareSize, shareY] } = size.text;
      context.fillStyle = colour(step >= 4 ? "surface" : "text");
      context.font = `${nameSize}px ${family}`;
      context.fillText(shortened(context, node.name, size.width - 2 * inset), x + inset, y + nameY);
      context.font = `600 ${shareSize}px ${family}`;
      context.fillText(percent(share), x + inset, y + shareY);
    }
  }
}

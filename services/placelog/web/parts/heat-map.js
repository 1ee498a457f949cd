import { percent } from "../format.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../html.js";
import { toneOf, useWidth } from "./basics.js";
import { BOUNDS, cellAfter, cellAt, layOut, paint } from "./heat-layout.js";
import { STATES } from "./node-use.js";

function useThemeChanges() {
  const [changes, setChanges] = useState(0);
  useLayoutEffect(() => {
    const changed = () => setChanges((before) => before + 1);
    const observer = new MutationObserver(changed);
    observer.observe(document.documentElement, { attributeFilter: ["data-theme"] });
    const system = matchMedia("(prefers-color-scheme: dark)");
    system.addEventListener("change", changed);
    return () => {
      observer.disconnect();
      system.removeEventListener("change", changed);
    };
  }, []);
  return changes;
}

export function HeatMap({ nodes, resource, found, marked, onPoint, onChoose, onOpen }) {
  const frame = useRef();
  const canvas = useRef();
  const marker = useRef();
  const width = useWidth(frame);
  const theme = useThemeChanges();
  const layout = useMemo(() => layOut(nodes, width), [nodes, width]);
  useLayoutEffect(() => {
    if (width) paint(canvas.current, layout, resource, new Set(found));
  }, [layout, resource, found, theme]);

  const cell = layout.cellOf.get(marked);
  const pointedAt = (event) => cellAt(layout, event.offsetX, event.offsetY)?.node.name;
  function onKeyDown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") onOpen(marked);
    const next = cellAfter(layout, cell ?? layout.rows[0][0], event.key);
    if (!next) return;
    event.preventDefault();
    onChoose(next.node.name);
    requestAnimationFrame(() => marker.current?.scrollIntoView({ block: "nearest" }));
  }
  const px = (value) => `${value}px`;
  const labels = ["empty", ...BOUNDS.slice(1).map((bound) => `to ${percent(bound)}`), `over ${percent(BOUNDS.at(-1))}`];
  return html`
    <div class="heat-frame" ref=${frame}>
      <canvas ref=${canvas} tabindex="0" role="application" aria-label="Heat map of the nodes. Arrow keys move, and Enter opens a node."
        style=${{ width: px(width), height: px(layout.height) }} onKeyDown=${onKeyDown} onFocus=${() => cell || onPoint(layout.rows[0][0].node.name)}
        onPointerMove=${(event) => onPoint(pointedAt(event))} onPointerLeave=${() => onPoint()} onClick=${(event) => onOpen(pointedAt(event))} />
      ${cell && html`<span class="heat-marker" ref=${marker}
        style=${{ left: px(cell.x), top: px(cell.y), width: px(layout.size.width), height: px(layout.size.height) }} />`}
    </div>
    <div class="legend soft">
      ${labels.map((label, step) => html`<span><span class="swatch" style=${{ background: `var(--heat-${step})` }} />${label}</span>`)}
      ${STATES.slice(1).map((state) => html`<span><span class="swatch corner ${toneOf(state)}" />${state}</span>`)}
    </div>`;
}

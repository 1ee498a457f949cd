import { amount, resourceName } from "../format.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../html.js";
import { go } from "../route.js";
import { Meter, NodeLink } from "./basics.js";
import { cellAfter, cellAt, layOut, paint, percent, shareOf, STEPS } from "./heat-layout.js";

function useWidth(element) {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => setWidth(element.current.clientWidth));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return width;
}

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

function Amounts({ usage, nodes }) {
  return Object.keys(usage.allocatable).map((resource) => {
    const sum = (columns) => amount(resource, nodes.reduce((total, node) => total + columns[resource][node], 0));
    const share = shareOf(usage, resource, nodes);
    return share !== null && html`<div class="amount">
      <b>${resourceName(resource)}</b><span>${percent(share)}</span>
      <${Meter} share=${share} />
      <span class="soft">${sum(usage.requested)} of ${sum(usage.allocatable)}</span>
    </div>`;
  });
}

export function HeatMap({ usage, resource, find }) {
  const frame = useRef();
  const canvas = useRef();
  const marker = useRef();
  const width = useWidth(frame);
  const theme = useThemeChanges();
  const [chosen, setChosen] = useState("");
  const layout = useMemo(() => layOut(usage, width), [usage, width]);
  useLayoutEffect(() => {
    if (width) paint(canvas.current, layout, usage, resource, find);
  }, [layout, resource, find, theme]);
  useLayoutEffect(() => setChosen(find ? usage.nodes.find((name) => name.includes(find)) : ""), [find]);

  const cell = layout.cellOf.get(chosen);
  const choose = (to) => to && setChosen(usage.nodes[to.node]);
  const open = (to) => to && go("node", { name: usage.nodes[to.node] });
  const pointedAt = (event) => cellAt(layout, event.offsetX, event.offsetY);
  function onKeyDown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") open(cell);
    const next = cellAfter(layout, cell ?? layout.rows[0][0], event.key);
    if (!next) return;
    event.preventDefault();
    choose(next);
    requestAnimationFrame(() => marker.current?.scrollIntoView({ block: "nearest" }));
  }
  const px = (value) => `${value}px`;
  return html`<div class="heat">
    <div class="card">
      <div class="heat-frame" ref=${frame}>
        <canvas ref=${canvas} tabindex="0" role="application" aria-label="Heat map of the nodes. Arrow keys move, and Enter opens a node."
          style=${{ width: px(width), height: px(layout.height) }} onKeyDown=${onKeyDown} onFocus=${() => cell || choose(layout.rows[0][0])}
          onPointerMove=${(event) => choose(pointedAt(event))} onClick=${(event) => open(pointedAt(event))} />
        ${cell && html`<span class="heat-marker" ref=${marker}
          style=${{ left: px(cell.x), top: px(cell.y), width: px(layout.size.width), height: px(layout.size.height) }} />`}
      </div>
      <div class="legend soft">
        ${Array.from({ length: STEPS }, (_, step) => html`<span><span class="swatch" style=${{ background: `var(--heat-${step})` }} />
          ${step === 0 ? "empty" : step === STEPS - 1 ? `over ${percent((step - 1) / (STEPS - 1))}` : `to ${percent(step / (STEPS - 1))}`}</span>`)}
        <span><span class="swatch cordoned" /> cordoned</span>
      </div>
    </div>
    <aside>
      <section class="card" aria-label="Whole cluster"><h2>Whole cluster</h2><${Amounts} usage=${usage} nodes=${[...usage.nodes.keys()]} /></section>
      <section class="card" aria-label="Selected node" aria-live="polite">
        ${cell
          ? html`<h2><${NodeLink} node=${chosen} /></h2>
              <p class="soft">${usage.zones[cell.node]} ${usage.cordoned.includes(cell.node) && html`<span class="badge warn">cordoned</span>`}</p>
              <${Amounts} usage=${usage} nodes=${[cell.node]} />`
          : html`<p class="soft">${find ? "No node's name contains that." : "Point at a node, or use the arrow keys. Click or press Enter for its timeline."}</p>`}
      </section>
    </aside>
  </div>`;
}

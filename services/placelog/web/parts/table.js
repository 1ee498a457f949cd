import { number } from "../format.js";
import { html, useState } from "../html.js";

export const byName = new Intl.Collator("en", { numeric: true }).compare;

// Shows children(the first items), and more of them on request.
export function Few({ items, first, step = 200, children }) {
  const [shown, setShown] = useState(first);
  const left = items.length - shown;
  return html`${children(items.slice(0, shown))}
    ${left > 0 && html`<button class="more" onClick=${() => setShown(shown + step)}>
      Show ${number(Math.min(left, step))} more${left > step && ` of ${number(left)}`}
    </button>`}`;
}

function sorted(rows, by, falling) {
  const compare = ([a], [b]) => (typeof a === "string" ? byName(a, b) : a - b) * (falling ? -1 : 1);
  return rows.map((row) => [by(row), row]).sort(compare).map(([, row]) => row);
}

// Each column is [heading, row => cell, class, row => what to sort by]. `order` is a heading, with "-" before it
// for the largest first. `attributes` gives a row's. On a phone each row stacks, with its cells' headings.
export function Table({ label, columns, rows, first = 200, order, onOrder, attributes = () => ({}) }) {
  const [ownOrder, setOwnOrder] = useState(order);
  const current = (onOrder ? order : ownOrder) ?? "";
  const present = columns.filter(Boolean);
  const direction = (heading) => ({ [heading]: "ascending", [`-${heading}`]: "descending" })[current];
  const [, , , by] = present.find(([heading]) => direction(heading)) ?? [];
  function reorder([heading, , , key]) {
    const falling = direction(heading) ? direction(heading) === "ascending" : rows.length > 0 && typeof key(rows[0]) !== "string";
    (onOrder ?? setOwnOrder)(falling ? `-${heading}` : heading);
  }
  return html`<${Few} items=${by ? sorted(rows, by, current.startsWith("-")) : rows} first=${first}>${(shown) => html`
    <div class="scroll"><table aria-label=${label}>
      <thead><tr>${present.map((column) => html`<th scope="col" class=${column[2]} aria-sort=${direction(column[0])}>
        ${column[3] ? html`<button onClick=${() => reorder(column)}>${column[0]}</button>` : column[0]}
      </th>`)}</tr></thead>
      <tbody>${shown.map((row) => html`<tr key=${row.id ?? row.uid} ...${attributes(row)}>
        ${present.map(([heading, cell, style]) => html`<td class=${style} data-heading=${heading}>${cell(row) || null}</td>`)}
      </tr>`)}</tbody>
    </table></div>`}<//>`;
}

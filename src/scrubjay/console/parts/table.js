import { html } from "../lib/ui.js";
import { Button } from "./button.js";
import { Loaded } from "./states.js";
import { useSteady } from "./steady.js";

/** `columns` maps each heading to what a row shows under it. On a phone, each row becomes a card. */
export function Table({ label, rows, columns, keyOf, source }) {
  const entries = Object.entries(columns);
  const [places, steady] = useSteady(rows, keyOf, source);
  // While rows are held, so are the columns, which would otherwise follow the widest cell.
  const headings = places[0]?.style ? [...steady.ref.current.previousElementSibling.rows[0].cells] : [];
  const width = (index) => headings[index] && { width: `${headings[index].getBoundingClientRect().width}px` };
  const kind = (heading) => (heading === "Actions" ? "actions" : null);
  const cells = (row) =>
    entries.map(
      ([heading, cell]) => html`<td data-heading=${heading} class=${kind(heading)}><div>${cell(row)}</div></td>`,
    );
  const gap = html`<td colspan=${entries.length}><small>No longer in this list</small></td>`;
  return html`<div class="card table"><table aria-label=${label} class=${headings.length ? "held" : null}>
    <thead><tr>${entries.map(([heading], index) => html`<th scope="col" style=${width(index)} class=${kind(heading)}>${heading}</th>`)}</tr></thead>
    <tbody ...${steady}>
      ${places.map(({ key, row, style }) => html`<tr key=${key} style=${style} aria-hidden=${row ? null : true}>${row ? cells(row) : gap}</tr>`)}
    </tbody>
  </table></div>`;
}

/** A plain list. `children(row)` draws the inside of each item. */
export function Rows({ label, rows, keyOf, source, look = "card rows", children }) {
  const [places, steady] = useSteady(rows, keyOf, source);
  return html`<ul class=${look} aria-label=${label} ...${steady}>
    ${places.map(
      ({
        key,
        row,
        style,
      }) => html`<li key=${key} style=${style && { minHeight: style.height }} aria-hidden=${row ? null : true}>
      ${row ? children(row) : html`<small>No longer in this list</small>`}
    </li>`,
    )}
  </ul>`;
}

export function Pager({ pages: { number, previous, next } }) {
  if (!previous && !next) return null;
  return html`<div class="row end" data-repeats>
    <small>Page ${number}</small>
    <${Button} look="small" disabled=${!previous} onClick=${previous}>Previous<//>
    <${Button} look="small" disabled=${!next} onClick=${next}>Next<//>
  </div>`;
}

export function PagedTable({ pages, empty, ...table }) {
  return html`<${Loaded} from=${pages} empty=${empty}>${(rows) => html`<${Table} rows=${rows} source=${pages.url} ...${table} />`}<//>
    <${Pager} pages=${pages} />`;
}

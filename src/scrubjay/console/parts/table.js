import { html } from "../lib/ui.js";
import { Button } from "./button.js";
import { Loaded } from "./states.js";

/** `columns` maps each heading to what a row shows under it. On a phone, each row becomes a card. */
export function Table({ label, rows, columns }) {
  const entries = Object.entries(columns);
  const kind = (heading) => (heading === "Actions" ? "actions" : null);
  return html`<div class="card table"><table aria-label=${label}>
    <thead><tr>${entries.map(([heading]) => html`<th scope="col" class=${kind(heading)}>${heading}</th>`)}</tr></thead>
    <tbody>
      ${rows.map(
        (row, index) => html`<tr key=${row.id ?? index}>
        ${entries.map(([heading, cell]) => html`<td data-heading=${heading} class=${kind(heading)}><div>${cell(row)}</div></td>`)}
      </tr>`,
      )}
    </tbody>
  </table></div>`;
}

export function Pager({ pages: { number, previous, next } }) {
  if (!previous && !next) return null;
  return html`<div class="row end">
    <small>Page ${number}</small>
    <${Button} look="small" disabled=${!previous} onClick=${previous}>Previous<//>
    <${Button} look="small" disabled=${!next} onClick=${next}>Next<//>
  </div>`;
}

export function PagedTable({ pages, empty, ...table }) {
  return html`<${Loaded} from=${pages} empty=${empty}>${(rows) => html`<${Table} rows=${rows} ...${table} />`}<//>
    <${Pager} pages=${pages} />`;
}

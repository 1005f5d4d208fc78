import { lazy } from "../lib/lazy.js";
import { useGet } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { DialogButton } from "../parts/dialog.js";
import { Loaded } from "../parts/states.js";

const ProviderForm = lazy(() => import("./provider-form.js"), "ProviderForm");

function NewProvider({ close }) {
  return html`<${Loaded} from=${useGet("providers/", { limit: 1000 })}>
    ${(found) => html`<${ProviderForm} taken=${found.map(({ name }) => name)} close=${close} />`}
  <//>`;
}

export function AddProvider(props) {
  return html`<${DialogButton} icon="add" title="Add a provider" content=${(close) => html`<${NewProvider} close=${close} />`} ...${props}>
    Add a provider
  <//>`;
}

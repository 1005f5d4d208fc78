// Runs a tool's source in the sandbox, with a field for each of its arguments.
import { post } from "../lib/api.js";
import { useSettled } from "../lib/loading.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Code } from "../parts/fold.js";
import { Field, Form } from "../parts/form.js";
import { Status } from "../parts/labels.js";

/** The last schema that the source has had, and what is wrong with it now. */
function useSchema(source) {
  const code = useSettled(source);
  const [state, setState] = useState({});
  useEffect(() => {
    let current = true;
    post("tools/generate-schema", { code }).then(
      (schema) => current && setState({ schema }),
      (error) => current && setState((old) => ({ ...old, error })),
    );
    return () => {
      current = false;
    };
  }, [code]);
  return state;
}

const isText = ({ type }) => [type].flat().includes("string");

function argument(name, text, schema) {
  try {
    return isText(schema) ? text : JSON.parse(text);
  } catch {
    if (schema.type) throw new Error(`${name} must be written as JSON, such as 3, true or ["a"].`);
    return text;
  }
}

export function Trial({ source, packages }) {
  const { schema, error } = useSchema(source);
  const [result, setResult] = useState(null);
  const { properties = {}, required = [] } = schema?.parameters ?? {};
  async function run(fields) {
    setResult(null);
    const given = Object.keys(properties).filter((name) => fields[`arg.${name}`] || required.includes(name));
    const args = Object.fromEntries(
      given.map((name) => [name, argument(name, fields[`arg.${name}`], properties[name])]),
    );
    setResult(
      await post("tools/run", { source_code: source, pip_requirements: packages, args, project_secrets: true }),
    );
  }
  const printed = (title, lines) =>
    lines?.length > 0 && html`<small>${title}</small><${Code} text=${lines.join("\n")} />`;
  return html`<section class="card padded stack" aria-label="Try it">
    <div><h2>Try it</h2><p class="muted">It runs in the sandbox as it is written here, and is not saved.</p></div>
    <${Form} action="Run" look="" guard=${false} onSubmit=${run}>
      ${Object.entries(properties).map(
        ([name, each]) => html`<${Field} key=${name} label=${name} name="arg.${name}" hint=${each.description}
        placeholder=${[each.enum?.join(", ") ?? each.type, !required.includes(name) && "optional"].flat().filter(Boolean).join(", ")} />`,
      )}
      ${error && html`<p class="notice warn"><span>${error.message}</span></p>`}
    <//>
    <div class="stack tight" role="status">
      ${
        result &&
        html`<div><${Status} value=${result.status} /></div><${Code} text=${result.tool_return} />
        ${printed("Printed", result.stdout)}${printed("Errors", result.stderr)}`
      }
    </div>
  </section>`;
}

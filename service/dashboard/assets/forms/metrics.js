// The rows of parts/metrics.html, one for each metric.

import { byId, element } from "../dom.js";
import { SHARE } from "./definition.js";
import { buildFields, setField } from "./fields.js";

const KINDS = {
  total: { family: "amount", per: "unit" },
  any: { family: "bernoulli", per: "unit" },
  average: { family: "amount", per: "report" },
  signed: { family: "gaussian", per: "unit" },
};
const PARTS = { metricKind: "", metricGoal: "/goal", metricGuardrail: "/guardrail" };

const rows = byId("metric-rows");

// prettier-ignore
const ROW = {
  metricName: { label: "Metric" },
  metricKind: { label: "Measured as", parse: (kind) => ({ ...KINDS[kind] }), options: [
    ["total", "A total, such as refunds"], ["any", "Whether there was any"],
    ["average", "An average, such as latency"], ["signed", "A total of any sign"]] },
  metricGoal: { label: "Better when", options: [["minimize", "Lower"], ["maximize", "Higher"], ["", "Neither"]] },
  metricGuardrail: { label: "Guardrail", ...SHARE },
};

/** Starts from an experiment's metrics. What was counted fixes their names and kinds. */
export function showMetrics(metrics = {}) {
  rows.replaceChildren();
  for (const [name, { goal, guardrail }] of Object.entries(metrics)) {
    const fields = addRow(name);
    fields.metricName.readOnly = fields.metricKind.disabled = true;
    fields.metricKind.parentElement.hidden = true;
    fields.metricGoal.disabled = Boolean(goal);
    setField(fields.metricGoal, goal ?? "");
    setField(fields.metricGuardrail, guardrail === null ? "" : SHARE.spell(guardrail));
  }
}

function addRow(name = "") {
  const row = element(
    "fieldset",
    { class: "metric", "aria-label": "A metric" },
    ...buildFields(ROW),
  );
  const fields = row.elements;
  fields.metricName.value = name;
  fields.metricGuardrail.placeholder = "Such as 10%";
  fields.metricName.oninput = () => point(fields);
  point(fields);
  rows.append(row);
  return fields;
}

/** A row with no name points nowhere, and so is left out. */
function point(fields) {
  const name = fields.metricName.value.trim().replaceAll("~", "~0").replaceAll("/", "~1");
  for (const [field, part] of Object.entries(PARTS)) {
    if (name) fields[field].dataset.pointer = `#/metrics/${name}${part}`;
    else delete fields[field].dataset.pointer;
  }
}

/** A guardrail that was dropped in silence would guard nothing. */
export function metricMistakes() {
  const named = [...rows.children].map(({ elements }) => [
    elements.metricName.value.trim(),
    elements,
  ]);
  return named.flatMap(([name, fields], at) => {
    if (!name && fields.metricGuardrail.value.trim())
      return { pointer: "#", detail: "Name the metric that has the guardrail." };
    const isRepeated = name && named.findIndex(([other]) => other === name) < at;
    return isRepeated ? { pointer: "#", detail: `The metric “${name}” is listed twice.` } : [];
  });
}

byId("add-metric").onclick = () => addRow().metricName.focus();

// What is being spent, and what another budget would earn.

import { byId, setText, showBuilt, tableParts } from "../dom.js";
import { NOTHING, amount, change, exact, signed, wholePercent } from "../format.js";
import { given, quoted, valueNoun } from "../wording.js";
import { meanFormat } from "./scores.js";

const ARMS_IN_A_MIX = 4;
const LEAST_SHARE = 0.005;

export function showBudget({ experiment, report }) {
  const terms = report.trade_off;
  byId("budget").hidden = !terms;
  if (!terms) return;
  const { metric, budget, price, mean, alternatives } = terms;
  setText(byId("open-budget"), `Change the ${budget ? "budget" : "price"}`);
  const limit = budget
    ? `${wholePercent(mean / budget)} of the budget`
    : `at a price of ${exact(price)}`;
  setText(
    byId("spending"),
    mean === null ? terms.text : `${quoted(metric)} averages ${amount(mean)} a decision, ${limit}.`,
  );
  Object.assign(
    byId("spent"),
    { hidden: !budget || mean === null },
    budget && { max: budget, value: mean ?? 0 },
  );
  byId("alternatives").parentElement.hidden = alternatives.length === 0;
  if (alternatives.length)
    showBuilt(byId("alternatives"), alternativeRows(experiment, terms), tableParts);
}

function alternativeRows(experiment, { alternatives }) {
  const present = alternatives[Math.floor(alternatives.length / 2)];
  const format = meanFormat(experiment.model.family === "bernoulli", []);
  const gain = ({ reward }) =>
    present.reward > 0 ? signed(reward / present.reward - 1, change) : NOTHING;
  return [
    ["Budget", `Expected ${valueNoun(experiment)}`, "Change", "Would spend", "On"],
    ...alternatives.map((each) => [
      given(amount(each.budget), each === present && "(now)").join(" "),
      format(each.reward),
      each === present ? "" : gain(each),
      amount(each.mean),
      describeMix(each.shares),
    ]),
  ];
}

const describeMix = (shares) =>
  Object.entries(shares)
    .filter(([, share]) => share >= LEAST_SHARE)
    .sort(([, a], [, b]) => b - a)
    .slice(0, ARMS_IN_A_MIX)
    .map(([name, share]) => `${name} ${wholePercent(share)}`)
    .join(", ");

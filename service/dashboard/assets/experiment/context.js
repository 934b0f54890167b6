// Which arm wins for whom, and which features matter.

import { byId, element, setText, showBuilt, tableParts } from "../dom.js";
import { count, percent, tellingApart } from "../format.js";
import { valueNoun } from "../wording.js";

export function showContext({ experiment, report: { context } }) {
  byId("context").hidden = !context?.segments.length;
  if (byId("context").hidden) return;
  const { features } = context;
  setText(byId("context-model"), `Learned from ${count(context.rows)} results`);
  showBuilt(byId("winners"), segmentRows(context, valueNoun(experiment)), tableParts);
  showBuilt(byId("features"), features, () => features.map(featureItem));
}

function segmentRows({ segments, gain }, noun) {
  const format = tellingApart(...segments.map((each) => [each.mean, each.best_single_mean]));
  const fixed = gain ? `With “${gain.best_single_arm}”` : "With one arm for all";
  return [
    ["Who", "Traffic", "Best arm", "Wins in", `Its ${noun}`, fixed],
    ...segments.map(({ text, share, arm, arm_share, mean, best_single_mean }) => [
      text,
      percent(share),
      arm,
      percent(arm_share),
      format(mean),
      format(best_single_mean),
    ]),
  ];
}

function featureItem({ name, importance }) {
  const item = element(
    "li",
    {},
    element("bdi", {}, name),
    " ",
    element("b", {}, percent(importance)),
  );
  item.style.setProperty("--importance", importance);
  return item;
}

// Fields that do not combine, in the form's words. The server tells of these only once every
// field is right by itself, which would take a second submit.

/** Pairs of a field's name and what to do about it. */
export function findConflicts(definition, reader) {
  const { model, goal, slots, unit, reward_window: window } = definition;
  const policy = definition.policy?.name;
  const isMarkov = model.family === "markov";
  const bySubject = unit === "subject";
  const needsWholeModel = policy === "round_robin_klucb" || policy === "klucb";
  // A field with a mistake in it was given all the same.
  const lacks = (family, field) => model.family === family && !model[field] && !reader.text(field);
  const rules = [
    [
      needsWholeModel && lacks("markov", "transitions"),
      "policy",
      "This policy needs the transitions.",
    ],
    [
      needsWholeModel && lacks("gaussian", "sigma"),
      "policy",
      "This policy needs the standard deviation.",
    ],
    [needsWholeModel && model.family === "amount", "policy", "For amounts, use Thompson sampling."],
    [
      policy === "contextual" && ["markov", "poisson", "exponential"].includes(model.family),
      "policy",
      "This policy needs rewards that are yes or no, amounts or measurements.",
    ],
    [policy === "load_aware" && goal !== "minimize", "goal", "The load-aware policy lowers costs."],
    [policy === "load_aware" && bySubject, "unit", "The load-aware policy counts decisions."],
    [model.cap < definition.policy?.failure_cost, "cap", "Give at least the cost of a failure."],
    [slots && policy && policy !== "thompson", "slots", "Slots need Thompson sampling."],
    [slots && isMarkov, "slots", "Slots need rewards that are numbers, and not states."],
    [slots && bySubject, "slots", "Slots need decisions to be counted, and not visitors."],
    [bySubject && isMarkov, "unit", "A visitor’s events are summed, so they cannot be states."],
    [bySubject && !window, "windowSeconds", "Say for how long a visitor’s events are summed."],
    [bySubject && window?.learn_early, "learnEarly", "A visitor’s sum is known only at the end."],
  ];
  return rules.filter(([applies]) => applies).map(([, ...complaint]) => complaint);
}

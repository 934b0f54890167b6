// What each job puts in the form's fields, and which of them it `asks` outside the fold.

const SUCCESSES_ONLY = { family: "bernoulli", windowSeconds: "10 minutes", windowDefault: "0" };

export const JOBS = {
  clicks: {
    title: "Clicks or sign-ups",
    example: "Which banner or headline works most often",
    plan: "Report only the successes: a play with none in its window counts as 0.",
    arms: "plain\nphoto\nvideo",
    fields: { ...SUCCESSES_ONLY, policy: "thompson" },
    asks: ["windowSeconds"],
  },
  revenue: {
    title: "Revenue",
    example: "Which page or price earns most from a visitor",
    plan: "Send orders by visitor, with no decision ids. Those within the window are summed.",
    arms: "one-page\nthree-steps",
    fields: {
      family: "amount",
      policy: "thompson",
      unit: "subject",
      windowSeconds: "1 day",
      windowDefault: "0",
      stickySeconds: "30 days",
    },
    asks: ["windowSeconds", "cap"],
  },
  list: {
    title: "A ranked list",
    example: "Which items to show, and in what order",
    plan: "Report the clicks. How much less the later slots are seen is learned.",
    arms: "boots\ncoat\nscarf\ngloves",
    fields: { ...SUCCESSES_ONLY, policy: "thompson", plays: "3", slots: "learn" },
    asks: ["plays", "windowSeconds"],
  },
  routing: {
    title: "Routing",
    example: "Which server answers soonest, under its load",
    plan: "Report each request’s seconds, and a failure as the cost of a failure.",
    arms: "east\nwest\nnorth",
    fields: { family: "amount", goal: "minimize", policy: "load_aware", failureCost: "10" },
    asks: ["failureCost", "maxPending"],
  },
  context: {
    title: "The best for each visitor",
    example: "The answer depends on who or what is asking",
    plan: "Send what you know of the visit as its context, and report the successes.",
    arms: "discount\nfree-shipping\ngift",
    fields: { ...SUCCESSES_ONLY, policy: "contextual" },
    asks: ["family", "windowSeconds"],
  },
  channels: {
    title: "Streaky channels",
    example: "Links that have good and bad spells",
    plan: "Report the state that each play found. How long the spells last is learned.",
    arms: "ch1\nch6\nch11",
    fields: { family: "markov", policy: "restless" },
    asks: ["states", "plays"],
  },
};

/** Every field that some job sets, as it is under the others. */
export const UNSET = {
  goal: "maximize",
  unit: "decision",
  plays: "1",
  slots: "",
  windowSeconds: "",
  windowDefault: "",
  stickySeconds: "",
  failureCost: "",
};

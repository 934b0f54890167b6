// What each job puts in the form's fields, as docs/choosing.md has it. It `asks` for some outside
// the fold, `copies` some from others until they are typed in, `needs` one filled in, and
// `plans` if it ends in a verdict.

const CLICKS = { family: "bernoulli", windowSeconds: "10 minutes", windowDefault: "0" };
const VISITORS = { unit: "subject", windowSeconds: "1 day", windowDefault: "0" };

export const JOBS = {
  clicks: {
    title: "Clicks",
    example: "Get the most from banners or offers",
    advice: "Report only the successes. Traffic moves to the best arm as it is learned.",
    arms: "plain\nphoto\nvideo",
    fields: CLICKS,
    asks: ["windowSeconds"],
    plans: true,
  },
  test: {
    title: "An A/B test",
    example: "Prove by how much a change is better",
    advice: "Visitors are split evenly and keep their arm. Send an event when one converts.",
    arms: "old\nnew",
    fields: { ...VISITORS, family: "bernoulli", policy: "fixed" },
    asks: ["family", "windowSeconds"],
    plans: true,
  },
  revenue: {
    title: "Revenue",
    example: "Which page or price earns most",
    advice: "Each visitor keeps one arm for good. Send their orders as events, which are summed.",
    arms: "one-page\nthree-steps",
    fields: { ...VISITORS, family: "amount" },
    asks: ["windowSeconds", "cap"],
    plans: true,
  },
  list: {
    title: "A ranked list",
    example: "Which items to show, in what order",
    advice: "Report the clicks. How much less the later slots are seen is learned.",
    arms: "boots\ncoat\nscarf\ngloves",
    fields: { ...CLICKS, plays: "3", slots: "learn" },
    asks: ["plays", "windowSeconds"],
  },
  routing: {
    title: "Routing",
    example: "Which server answers soonest",
    advice: "Report each request’s seconds, and a failure as the cost of a failure.",
    arms: "east\nwest\nnorth",
    fields: {
      family: "amount",
      goal: "minimize",
      policy: "load_aware",
      failureCost: "10",
      learnEarly: "on",
    },
    copies: { windowSeconds: "failureCost", windowDefault: "failureCost" },
    asks: ["failureCost", "maxPending"],
  },
  context: {
    title: "Personalising",
    example: "The best arm for each visitor",
    advice: "Send what you know of the visit as its context, and report the successes.",
    arms: "discount\nfree-shipping\ngift",
    fields: { ...CLICKS, policy: "contextual" },
    asks: ["family", "windowSeconds"],
  },
  budget: {
    title: "A budget",
    example: "The best answers for what you spend",
    advice:
      "Send each prompt’s features as its context. Report its cost, and its quality if known.",
    arms: "small\nmedium\nlarge",
    fields: { family: "gaussian", policy: "contextual" },
    asks: ["budget", "family"],
    needs: "budget",
  },
  channels: {
    title: "Streaky channels",
    example: "Links with good and bad spells",
    advice: "Report the state that each play found. How long the spells last is learned.",
    arms: "ch1\nch6\nch11",
    fields: { family: "markov", policy: "restless" },
    asks: ["states", "plays"],
  },
};

// Numbers and names as people read them. The text is English, so the numbers are too.

export const NOTHING = "–";

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const threeDigits = formatter({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 3 });
const tenths = formatter({ style: "percent", minimumFractionDigits: 1 });

export const count = (value) => whole(value);
export const percent = (share) => tenths(share);
export const plural = (many, noun) => `${whole(many)} ${noun}${many === 1 ? "" : "s"}`;
export const day = (time) => new Date(time).toLocaleDateString("en", { dateStyle: "medium" });

export function amount(value) {
  if (value === null) return NOTHING;
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-5 || size >= 1e12) return scientific(value).toLowerCase();
  return size >= 1000 ? whole(value) : threeDigits(value);
}

export const signed = (value, format = amount) => `${value > 0 ? "+" : ""}${format(value)}`;
export const range = (interval, format = amount) =>
  interval ? `${format(interval[0])} to ${format(interval[1])}` : NOTHING;

const POLICIES = {
  round_robin_klucb: "Round-robin KL-UCB",
  klucb: "KL-UCB",
  thompson: "Thompson sampling",
  restless: "Restless",
};

export const policyName = (policy) => POLICIES[policy.name] ?? policy.name;

export function modelName(model) {
  if (model.family !== "markov") return model.family[0].toUpperCase() + model.family.slice(1);
  return `Markov, ${model.states.length} states${model.transitions ? "" : ", learned"}`;
}

// Which arms a search finds, and in what order.

const collator = new Intl.Collator(undefined, { numeric: true });
const LAST = Number.MAX_VALUE;

const ORDERS = {
  "": (a, b) => a.rank - b.rank || (b.score ?? -LAST) - (a.score ?? -LAST),
  plays: (a, b) => b.plays - a.plays,
  pending: (a, b) => b.pending - a.pending,
  name: (a, b) => collator.compare(a.name, b.name),
};

/** An exact match comes first, then one in another case, then names that start with the text. */
export function findArms(arms, text, order) {
  const sought = text.toLowerCase();
  const distance = ({ name }) => {
    const lower = name.toLowerCase();
    return [name === text, lower === sought, lower.startsWith(sought), true].indexOf(true);
  };
  return arms
    .filter((arm) => arm.name.toLowerCase().includes(sought))
    .sort((a, b) => distance(a) - distance(b) || ORDERS[order](a, b));
}

import { setText } from "./dom.js";

/** `previous` and `next` turn the page, and are falsy where there is none to turn to. */
export function showPager(pager, { label, previous, next }) {
  const [back, forward] = pager.querySelectorAll("button");
  pager.hidden = !previous && !next;
  setText(pager.querySelector("span"), label);
  for (const [button, turn] of [
    [back, previous],
    [forward, next],
  ]) {
    // A truly disabled button would drop the keyboard's focus on the last page.
    button.setAttribute("aria-disabled", !turn);
    button.onclick = turn || null;
  }
}

import { setFirstRow } from "./address.js";
import { setText } from "./dom.js";
import { count } from "./format.js";

export const lastStart = (total, size) => Math.max(Math.ceil(total / size) - 1, 0) * size;

/** A page may show fewer rows than its `size`. `turned` is called once the URL names another. */
export function showPager(pager, { start, shown, size, total, turned }) {
  const [back, forward] = pager.querySelectorAll("button");
  const end = start + shown;
  pager.hidden = shown >= total;
  setText(pager.querySelector("span"), `${count(start + 1)}–${count(end)} of ${count(total)}`);
  for (const [button, target, exists] of [
    [back, Math.max(start - size, 0), start > 0],
    [forward, end, end < total],
  ]) {
    // A truly disabled button would drop the keyboard's focus on the last page.
    button.ariaDisabled = String(!exists);
    button.onclick = () => {
      if (!exists) return;
      setFirstRow(target, { push: true });
      turned();
      pager.closest("section").scrollIntoView();
    };
  }
}

import { setPageNumber } from "./address.js";
import { setText } from "./dom.js";
import { count } from "./format.js";

export const lastPage = (total, size) => Math.max(Math.ceil(total / size) - 1, 0);

/** `turned` is called once the URL names the new page. */
export function showPager(pager, { page, size, total, turned }) {
  const [back, forward] = pager.querySelectorAll("button");
  const [first, last] = [page * size + 1, Math.min((page + 1) * size, total)];
  pager.hidden = total <= size;
  setText(pager.querySelector("span"), `${count(first)}–${count(last)} of ${count(total)}`);
  for (const [button, target] of [
    [back, page - 1],
    [forward, page + 1],
  ]) {
    const exists = target >= 0 && target <= lastPage(total, size);
    // A truly disabled button would drop the keyboard's focus on the last page.
    button.ariaDisabled = String(!exists);
    button.onclick = () => {
      if (!exists) return;
      setPageNumber(target, { push: true });
      turned();
      pager.closest("section").scrollIntoView();
    };
  }
}

// What the visitor searched, sorted and paged to lives in the URL, so Back and reload keep it.

export const parameter = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** An empty value leaves the URL. With `push`, Back undoes the change. */
export function setParameters(values, { push = false } = {}) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history[push ? "pushState" : "replaceState"](null, "", url);
}

/** Of the page on show. It is counted from 0, though the URL counts from 1. */
export const firstRow = () =>
  /^[1-9]\d{0,8}$/.test(parameter("from")) ? parameter("from") - 1 : 0;

export const setFirstRow = (row, options) => setParameters({ from: row && row + 1 }, options);

/** Ties each control to the parameter of its name. Any change goes back to the first page. */
export function bindControls(controls, changed) {
  const restore = () => {
    for (const control of controls) {
      control.value = parameter(control.name);
      if (control.selectedIndex === -1) control.selectedIndex = 0;
    }
  };
  for (const control of controls) {
    control.oninput = () => {
      setParameters({ [control.name]: control.value, from: "" });
      changed();
    };
  }
  addEventListener("popstate", () => {
    restore();
    changed();
  });
  restore();
}

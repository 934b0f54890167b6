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

/** Counted from 0, though the URL counts from 1. */
export const pageNumber = () =>
  /^[1-9]\d{0,6}$/.test(parameter("page")) ? parameter("page") - 1 : 0;

export const setPageNumber = (page, options) => setParameters({ page: page && page + 1 }, options);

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
      setParameters({ [control.name]: control.value, page: "" });
      changed();
    };
  }
  addEventListener("popstate", () => {
    restore();
    changed();
  });
  restore();
}

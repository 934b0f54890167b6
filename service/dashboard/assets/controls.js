// An admin's changes: pause, freeze, resume, and add, retire or restore arms.

import { Problem } from "./api.js";
import { byId, showNotice } from "./dom.js";
import { lines, onSubmit, wireDialog } from "./forms.js";

const STATUS_NOTICES = {
  paused: "Paused. Requests for decisions are refused; rewards are still taken.",
  frozen: "Frozen. Every decision serves the leaders, and nothing is explored.",
};

export class Controls {
  #send;
  #statusButtons = [...document.querySelectorAll("[data-set-status]")];

  constructor(send) {
    this.#send = send;
    for (const button of this.#statusButtons) {
      button.onclick = () =>
        this.#change(byId("status-error"), "", { status: button.dataset.setStatus });
    }
    const dialog = byId("add-arms");
    const form = dialog.querySelector("form");
    wireDialog(dialog, byId("open-add-arms"));
    onSubmit(form, async ({ names }) => {
      await send("POST", "/arms", { names: lines(names) });
      form.reset();
      dialog.close();
    });
  }

  show(status) {
    const focused = document.activeElement;
    for (const button of this.#statusButtons) button.hidden = button.dataset.setStatus === status;
    if (focused.dataset.setStatus === status)
      this.#statusButtons.find((button) => !button.hidden).focus();
    showNotice(byId("status-notice"), STATUS_NOTICES[status]);
  }

  setArmStatus(name, status) {
    return this.#change(byId("arms-error"), "/arms", { names: [name], status });
  }

  async #change(notice, suffix, body) {
    showNotice(notice, null);
    try {
      await this.#send("PATCH", suffix, body);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      showNotice(notice, error.message);
      notice.scrollIntoView({ block: "nearest" });
    }
  }
}

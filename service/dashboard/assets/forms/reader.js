// Reads a form's fields and gathers every mistake, so that one submit shows them all.
// The server checks again, and has the last word.

import { Problem } from "../api.js";
import { Mistake } from "./parsing.js";

export class Reader {
  #form;
  #values;
  #mistakes = new Map();

  constructor(form) {
    this.#form = form;
    this.#values = new FormData(form);
  }

  /** Empty for a field that does not apply. */
  text(name) {
    return (this.#values.get(name) ?? "").trim();
  }

  /** Undefined if the field is empty or mistaken. JSON leaves such a value out. */
  optional(name, parse = (text) => text) {
    try {
      return this.text(name) ? parse(this.text(name)) : undefined;
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      return this.complain(name, error.message);
    }
  }

  required(name, advice, parse) {
    return this.text(name) ? this.optional(name, parse) : this.complain(name, advice);
  }

  ticked(name) {
    return this.#values.has(name) || undefined;
  }

  /** A field's first complaint stands, as later ones tend to follow from it. */
  complain(name, advice) {
    if (!this.#mistakes.has(name)) this.#mistakes.set(name, advice);
  }

  get hasMistakes() {
    return this.#mistakes.size > 0;
  }

  refuseMistakes() {
    if (!this.hasMistakes) return;
    const errors = [...this.#mistakes].map(([name, detail]) => {
      return { pointer: this.#form.elements[name].dataset.pointer, detail };
    });
    throw new Problem("invalid", "The form has mistakes.", errors);
  }
}

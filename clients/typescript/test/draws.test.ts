import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Allocation } from "../dist/local/allocation.js";

const cases = JSON.parse(readFileSync(new URL("../../draws.json", import.meta.url), "utf8"));

for (const { name, allocation, draws } of cases) {
  test(`the draws on file: ${name}`, () => {
    for (const { subject, exclude, ...expected } of draws) {
      assert.deepEqual(new Allocation(allocation).draw(subject, exclude), expected);
    }
  });
}

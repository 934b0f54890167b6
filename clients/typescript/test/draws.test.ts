import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Allocation } from "../dist/local/allocation.js";
import { blake2b } from "../dist/local/blake2b.js";

const cases = JSON.parse(readFileSync(new URL("../../draws.json", import.meta.url), "utf8"));

for (const { name, allocation: published, draws } of cases) {
  test(`the draws on file: ${name}`, () => {
    const allocation = new Allocation(published);
    for (const { subject, exclude, context, enrolment, ...expected } of draws) {
      const seed = allocation.seed(subject);
      const reason = allocation.imposed(subject) ?? allocation.leftOut(seed, context ?? undefined);
      const arms = allocation.unenrolledArms(subject, exclude);
      const unenrolled = { reason, arms, payloads: allocation.payloadsOf(arms) };
      assert.deepEqual(reason ? unenrolled : allocation.draw(seed, exclude, enrolment), expected);
    }
  });
}

test("BLAKE2b agrees with Python's hashlib, for a whole block and for several", () => {
  assert.equal(blake2b("é".repeat(64)), "6de9ac7a01f6afd9e37a4e3b4afdf869");
  assert.equal(blake2b("x".repeat(300)), "c2f093e41879e412280bfcc0ed6533e4");
});

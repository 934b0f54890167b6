// Creates an experiment, plays it and reads its report, through a generated client.
// It needs BANDIT_URL and BANDIT_KEY.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import createClient from "openapi-fetch";
import type { paths } from "./schema.js";

const headers = { Authorization: `Bearer ${process.env.BANDIT_KEY}` };
const client = createClient<paths>({ baseUrl: process.env.BANDIT_URL, headers });
const path = { key: "typescript" };

const created = await client.POST("/v1/experiments", {
  body: {
    key: path.key,
    arms: ["ch1", "ch6", "ch11"],
    model: {
      family: "markov",
      states: [
        { name: "bad", reward: 0 },
        { name: "good", reward: 1 },
      ],
    },
  },
});
assert.equal(created.data?.policy.name, "thompson");

for (let round = 1; round <= 30; round++) {
  const { data: decision } = await client.POST("/v1/experiments/{key}/decisions", {
    params: { path, header: { "Idempotency-Key": randomUUID() } },
  });
  assert.equal(decision?.round, round);

  const rewards = decision.arms.map((arm) => ({
    decision_id: decision.id,
    arm,
    state: arm === "ch6" ? "good" : "bad",
  }));
  const { data: receipt } = await client.POST("/v1/experiments/{key}/rewards", {
    params: { path },
    body: { rewards },
  });
  assert.equal(receipt?.accepted, 1);
}

const { data: report } = await client.GET("/v1/experiments/{key}/report", { params: { path } });
assert.deepEqual(report?.leaders, ["ch6"]);

// Errors are typed too, and a value that the server would refuse does not compile.
const { error } = await client.PATCH("/v1/experiments/{key}", {
  params: { path },
  // @ts-expect-error: a status is running, paused or frozen.
  body: { status: "stopped" },
});
assert.equal(error?.errors?.[0]?.pointer, "#/status");

console.log(`The generated client works: the leader is ${report.leaders[0]}.`);

import assert from "node:assert/strict";
import { test } from "node:test";
import * as bandit from "markov-bandit-client";
import { SERVER, setUp, until } from "./support.js";

const OUTAGE = { status: 503, headers: { "Retry-After": "3600" } };

test("the three-line loop finds the better arm", async (t) => {
  const { admin } = await setUp(t, { arms: ["канал 六", "a/b"] });
  for (let round = 1; round <= 30; round++) {
    const decision = await admin.decide({ context: { hour: round, embedding: [0.5, 1] } });
    assert.equal(decision.round, round);
    assert.equal((await admin.reward(decision, { value: decision.arm === "a/b" })).accepted, 1);
  }
  assert.deepEqual((await admin.report()).leaders, ["a/b"]);
  const rows = (await (await admin.export("jsonl", 28)).text()).trim().split("\n");
  assert.deepEqual(
    rows.map((row) => JSON.parse(row).round),
    [29, 30],
  );
});

test("an experiment is managed, and each refusal has its own error", async (t) => {
  const { admin, key } = await setUp(t);
  await admin.addHistory([{ arm: "a", value: 1 }]);
  await admin.addArms(["d"]);
  await admin.retireArms(["a", "b"]);
  assert.deepEqual((await admin.restoreArms(["b"])).retired_arms, ["a"]);
  const [decision] = await admin.decideBatch([{ exclude: ["b", "c"], subject: "ann" }]);
  assert.equal(decision.arm, "d");
  await admin.forget(["ann"]);
  await assert.rejects(admin.reward(decision, { value: 0.5 }), (error: bandit.InvalidRequest) => {
    return error.problem.errors[0].pointer === "#/rewards/0/value";
  });
  await assert.rejects(admin.reward(decision, { value: NaN }), RangeError);
  await admin.reward(decision.id, { arm: "d", value: 1 });
  await assert.rejects(admin.reward(decision, { value: 0 }), bandit.RewardConflict);
  await admin.update({ status: "paused" });
  await assert.rejects(admin.decide(), bandit.Paused);
  await assert.rejects(new bandit.Client(SERVER).experiment(key).decide(), bandit.Unauthorized);
  await admin.delete();
  await assert.rejects(admin.read(), bandit.NotFound);
});

test("a write whose answer is lost counts once", async (t) => {
  const { client, key, proxy, admin } = await setUp(t);
  const experiment = client.experiment(key);
  for (let call = 0; call < 4; call++) proxy.faults.push("lose answer", undefined);
  const decision = await experiment.decide();
  assert.deepEqual(
    (await experiment.decideBatch(2)).map(({ round }) => round),
    [2, 3],
  );
  assert.equal((await experiment.reward(decision, { value: 1 })).duplicates, 1);
  assert.equal((await admin.read()).round, 3);
  await experiment.delete();
});

test("an event whose answer is lost counts once", async (t) => {
  const window = { seconds: 2, value: 0 };
  const fields = { model: { family: "amount" }, unit: "subject", reward_window: window };
  const { client, key, proxy, admin } = await setUp(t, fields);
  await admin.decide({ subject: "ann" });
  proxy.faults.push("lose answer");
  const receipt = await client.experiment(key).event({ subject: "ann", value: 49.5 });
  assert.equal(receipt.duplicates, 1);
  await until(async () => (await admin.report()).pending === 0);
  assert.equal((await admin.report()).total_reward, 49.5);
});

test("trouble is tried again, after as long as Retry-After asks", async (t) => {
  const { client, key, proxy } = await setUp(t, {}, { timeoutMs: 1_000 });
  proxy.faults.push({ status: 429, headers: { "Retry-After": "1" } }, { status: 200 }, "hang");
  assert.equal((await client.experiment(key).decide()).round, 1);
  assert.ok(proxy.arrivals[1] - proxy.arrivals[0] >= 1_000);
  proxy.faults.push({ ...OUTAGE, status: 429 });
  await assert.rejects(client.experiment(key).decide(), { name: "Busy", retryAfterMs: 3_600_000 });
});

test("an outage gives fallback arms, and soon without asking", async (t) => {
  const { client, key, proxy } = await setUp(t);
  const fallback = { arms: ["b", "a"], plays: 1, afterMs: 30_000, recheckMs: 3_600_000 };
  const experiment = client.experiment(key, { fallback });
  proxy.faults.push(OUTAGE, OUTAGE, OUTAGE);
  for (let call = 0; call < 3; call++) assert.deepEqual((await experiment.decide()).arms, ["b"]);
  const spare = await experiment.decide({ exclude: ["b"] });
  assert.deepEqual([spare.fallback, spare.id, spare.arm], [true, null, "a"]);
  assert.equal((await experiment.reward(spare, { value: 1 })).dropped, 1);
  assert.equal(proxy.arrivals.length, 3);
});

test("with a fallback, a reward outlasts an outage and a deletion raises nothing", async (t) => {
  const { client, key, proxy, admin } = await setUp(t);
  const experiment = client.experiment(key, { fallback: { arms: ["a"], afterMs: 30_000 } });
  const decision = await experiment.decide();
  proxy.faults.push(OUTAGE);
  assert.equal((await experiment.reward(decision, { value: 1 })).queued, 1);
  await experiment.flush();
  assert.equal((await admin.report()).total_reward, 1);
  await admin.delete();
  assert.ok((await experiment.decide()).fallback);
  assert.equal((await experiment.reward(decision, { value: 1 })).dropped, 1);
});

test("definitions, keys and the record are managed through the client", async (t) => {
  const { client, key, admin } = await setUp(t);
  const ramped = { ...(await admin.definition()), traffic: 0.5 };
  for (const dryRun of [true, false]) {
    const { changes } = await admin.apply(ramped, { dryRun });
    assert.deepEqual(changes, [{ field: "traffic", before: 1, after: 0.5 }]);
  }
  assert.equal((await admin.changes()).length, 1);
  assert.equal((await client.changes({ experiment: key, limit: 1 })).length, 2);
  assert.equal((await client.experiments({ search: key }))[0].traffic, 0.5);
  assert.ok((await client.plan({ rate: 0.05, lift: 0.1 })).decisions > 0);

  const { secret } = await client.createKey({ name: key, role: "public", experiments: [key] });
  assert.ok((await client.keys()).some(({ name }) => name === key));
  const inPage = new bandit.Client(SERVER, { key: secret }).experiment(key);
  await inPage.reward(await inPage.decide({ subject: "ann" }), { value: 1 });
  await assert.rejects(inPage.report(), bandit.Forbidden);
  await client.revokeKey(key);
  await until(() =>
    inPage.decide().then(
      () => false,
      (error) => error instanceof bandit.Unauthorized,
    ),
  );
});

test("metrics and context reach the report and its segments, locally too", async (t) => {
  const metrics = { cost: { goal: "minimize" } };
  const fields = { policy: { name: "fixed" }, metrics, segments: ["device"] };
  const { client, key, admin } = await setUp(t, fields);
  for (const [device, local] of [
    ["phone", false],
    ["desktop", true],
  ] as const) {
    const experiment = client.experiment(key, { local });
    const requests = Array.from({ length: 200 }, (_, number) => ({
      subject: `${device}-${number}`,
      context: { device },
    }));
    const made = await experiment.decideBatch(requests);
    await experiment.rewardMany(made.map((decision) => ({ decision, metrics: { cost: local } })));
    await experiment.flush();
  }
  const costs = (await admin.segments()).map(({ value, metrics }) => [
    value,
    metrics[1].arms[0].mean,
  ]);
  const { phone, desktop } = Object.fromEntries(costs);
  assert.deepEqual([phone, desktop], [0, 1]);
  const [row] = (await (await admin.export("jsonl")).text()).split("\n");
  assert.deepEqual(await admin.subjectHashes(["phone-0"]), { "phone-0": JSON.parse(row).subject });
});

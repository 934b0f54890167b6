import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import {
  Client,
  Conflict,
  type Decision,
  type Experiment,
  InvalidRequest,
  NotFound,
  Paused,
} from "markov-bandit-client";
import { KEY, SERVER, setUp, until } from "./support.js";

const local = { pollMs: 50, uploadMs: 20 };
const visitors = Array.from({ length: 30 }, (_, number) => ({ subject: `u${number}` }));

function bySubject(seconds: number) {
  const [model, policy] = [{ family: "amount" }, { name: "fixed" }];
  return { model, policy, unit: "subject", reward_window: { seconds, value: 0 } };
}

async function totals(admin: Experiment) {
  const { round, arms } = await admin.report();
  return [round, arms.reduce((sum, arm) => sum + arm.observations, 0)];
}

test("local decisions learn, and the log holds their propensities", async (t) => {
  const { client, key, admin } = await setUp(t, { holdout: { share: 0.1 } });
  const experiment = client.experiment(key, { local });
  const made = new Map<string | null, number>();
  await until(async () => {
    const decisions = await experiment.decideBatch(30);
    await experiment.rewardMany(
      decisions.map((decision) => ({ decision, value: decision.arm === "b" })),
    );
    for (const { id, propensities } of decisions) made.set(id, propensities![0]);
    return decisions.some(({ arm, propensities }) => arm === "b" && propensities![0] > 0.85);
  });
  await client.close();
  const rows = (await (await admin.export("jsonl")).text()).trim().split("\n");
  const logged = rows.map((row) => JSON.parse(row));
  assert.deepEqual(
    logged.map((row) => [row.decision_id, row.propensity]),
    [...made],
  );
  assert.deepEqual(await totals(admin), [made.size, made.size]);
});

test("decisions go on through an outage, and what fits the queue arrives once", async (t) => {
  const { client, key, admin, proxy, warnings } = await setUp(t);
  const experiment = client.experiment(key, { local: { ...local, queue: 100 } });
  await experiment.ready();
  proxy.isDown = true;
  for (let round = 0; round < 60; round++) {
    await experiment.reward(experiment.decideNow(), { value: 1 });
  }
  await until(() => warnings.some((text) => text.includes("the queue is full")));
  proxy.faults.push(...Array<"lose answer">(4).fill("lose answer"));
  proxy.isDown = false;
  await experiment.flush();
  const { queued, sent, dropped } = experiment.localStatus();
  assert.deepEqual([queued, sent, dropped], [0, 100, 20]);
  assert.deepEqual(await totals(admin), [50, 50]);
});

test("a batch past the body limit goes in parts", async (t) => {
  const { client, key, admin } = await setUp(t);
  const request = { context: { prompt: "x".repeat(90_000) } };
  await client.experiment(key, { local }).decideBatch(Array(50).fill(request));
  await client.close();
  assert.deepEqual(await totals(admin), [50, 0]);
});

test("a refused item neither blocks nor loses the others", async (t) => {
  const { client, key, admin, warnings } = await setUp(t);
  const experiment = client.experiment(key, { local });
  for (const value of [1, 0.5, 0]) await experiment.reward(await experiment.decide(), { value });
  await client.close();
  assert.deepEqual(await totals(admin), [3, 2]);
  assert.match(warnings.join(), /1 as the service refused it/);
});

test("a reward waits for an assignment that another client has yet to upload", async (t) => {
  const { client, key, admin, proxy } = await setUp(t);
  const deciding = client.experiment(key, { local });
  await deciding.ready();
  proxy.isDown = true;
  const { id, arm } = deciding.decideNow();
  const other = new Client(SERVER, { key: KEY });
  const rewarding = other.experiment(key, { local });
  await rewarding.reward(id, { arm, value: 1 });
  await rewarding.flush();
  proxy.isDown = false;
  await until(() => rewarding.localStatus().sent === 1);
  await other.close();
  assert.deepEqual(await totals(admin), [1, 1]);
});

test("pausing, mistakes and other policies are refused as the service refuses them", async (t) => {
  const { client, key, admin } = await setUp(t);
  const experiment = client.experiment(key, { local });
  for (const request of [{ exclude: ["x"] }, { exclude: ["a", "b", "c"] }, { subject: "" }]) {
    await assert.rejects(experiment.decide(request), InvalidRequest);
  }
  await admin.update({ status: "paused" });
  await until(() =>
    experiment.decide().then(
      () => false,
      (error) => error instanceof Paused,
    ),
  );
  const guarded = client.experiment(key, { local: true, fallback: { arms: ["a"] } });
  assert.ok((await guarded.decide()).fallback);
  await admin.update({ status: "running", policy: { name: "klucb" } });
  await until(() => experiment.localStatus().version === null);
  await assert.rejects(experiment.decide(), Conflict);
});

test("a subject is enrolled once, and its events add up", async (t) => {
  const { client, key, admin } = await setUp(t, bySubject(1));
  const experiment = client.experiment(key, { local });
  const decision = await experiment.decide({ subject: "ann" });
  await experiment.events([20, 1.5, -5].map((value) => ({ subject: "ann", value })));
  await experiment.flush();
  await until(async () => (await admin.report()).pending === 0);
  assert.deepEqual(await experiment.decide({ subject: "ann" }), decision);
  await client.close();
  const { round, total_reward } = await admin.report();
  assert.deepEqual([round, total_reward], [1, 16.5]);
});

test("a window runs from a late upload on both sides", async (t) => {
  const { client, key, admin, proxy } = await setUp(t, { ...bySubject(1), sticky_seconds: 1 });
  const experiment = client.experiment(key, { local });
  await experiment.ready();
  proxy.isDown = true;
  const { id } = experiment.decideNow({ subject: "ann" });
  await sleep(1_100);
  assert.equal(experiment.decideNow({ subject: "ann" }).id, id);
  await experiment.event({ subject: "ann", value: 20 });
  proxy.isDown = false;
  await experiment.flush();
  await until(() => experiment.decideNow({ subject: "ann" }).id !== id);
  await experiment.event({ subject: "ann", value: 3 });
  await client.close();
  await until(async () => (await admin.report()).pending === 0);
  const { round, total_reward } = await admin.report();
  assert.deepEqual([round, total_reward], [2, 23]);
});

test("the first upload stands, and a retired arm gets a stable stand-in", async (t) => {
  const { client, key, admin } = await setUp(t, { ...bySubject(600), min_share: { a: 1 } });
  await admin.decide({ subject: "ann" });
  await admin.update({ min_share: { b: 1 } });
  const experiment = client.experiment(key, { local });
  assert.equal((await experiment.decide({ subject: "ann" })).arm, "b");
  await experiment.flush();
  assert.equal(experiment.decideNow({ subject: "ann" }).arm, "a");
  await admin.retireArms(["a"]);
  await until(() => experiment.decideNow({ subject: "ann" }).arm === "b");
  await admin.update({ min_share: { c: 1 } });
  await until(() => experiment.decideNow({ subject: randomUUID() }).arm === "c");
  assert.equal(experiment.decideNow({ subject: "ann" }).arm, "b");
});

test("outsiders cost no upload, and a shipment reaches everyone", async (t) => {
  const launch = { traffic: 0.5, overrides: { u0: "c" }, payloads: { b: { steps: 3 } } };
  const { client, key, admin } = await setUp(t, { ...bySubject(600), ...launch });
  const experiment = client.experiment(key, { local });
  const made = await experiment.decideBatch(visitors);
  await experiment.events(visitors);
  await experiment.flush();
  const inside = made.filter(({ enrolled }) => enrolled).length;
  const { sent, ignored } = experiment.localStatus();
  assert.deepEqual([sent, ignored], [2 * inside, visitors.length - inside]);
  const outline = ({ reason, arm, payload }: Decision) => [reason, arm, payload];
  assert.deepEqual(made.map(outline), (await admin.decideBatch(visitors)).map(outline));
  await admin.ship(["b"]);
  await until(() => experiment.decideNow(visitors[0]).reason === "shipped");
  for (const decision of await experiment.decideBatch(visitors)) {
    assert.deepEqual(outline(decision), ["shipped", "b", { steps: 3 }]);
  }
  await admin.reopen();
  await until(() => experiment.decideNow(visitors[0]).reason === "override");
});

test("an idempotency key is logged as the hash that Python gives it", async (t) => {
  const { client, key, admin } = await setUp(t);
  await client.experiment(key, { local }).decide({ idempotencyKey: "view-1" });
  await client.close();
  const row = JSON.parse(await (await admin.export("jsonl")).text());
  assert.equal(row.decision_id, "3b3d481644680e8e35f9a074a686974e");
});

test("a fallback covers an outage at start-up and a deletion, whatever the logger does", async (t) => {
  const warn = () => assert.fail("the logger is broken");
  t.mock.method(console, "warn", () => {});
  const { client, proxy } = await setUp(t, {}, { warn, timeoutMs: 1_000 });
  const fallback = { arms: ["a"], recheckMs: 0, payloads: { a: "old" } };
  const experiment = client.experiment(randomUUID(), { local, fallback });
  proxy.isDown = true;
  const policy = { name: "fixed" };
  await experiment.create({ arms: ["a", "b"], model: { family: "bernoulli" }, policy });
  await experiment.ready();
  assert.equal(experiment.decideNow().payload, "old");
  proxy.isDown = false;
  await until(() => !experiment.decideNow().fallback);
  await experiment.delete();
  await until(() => experiment.decideNow().fallback);
  assert.ok((await experiment.decide()).fallback);
  await assert.rejects(experiment.read(), NotFound);
});

test("a subject keeps its sticky arm when the weights turn against it", async (t) => {
  const { client, key, admin } = await setUp(t, { sticky_seconds: 600 });
  const experiment = client.experiment(key, { local });
  const arms = async () => (await experiment.decideBatch(visitors)).map(({ arm }) => arm);
  const before = await arms();
  await admin.update({ status: "frozen" });
  await until(() => experiment.decideNow().propensities![0] === 1);
  assert.deepEqual(await arms(), before);
  await experiment.flush();
  assert.equal(experiment.localStatus().dropped, 0);
});

test("a process that never closes its client still exits, and sends its queue", async (t) => {
  const { key, admin } = await setUp(t);
  const script = `
    import { Client } from "markov-bandit-client";
    const client = new Client(process.env.BANDIT_URL, { key: process.env.BANDIT_KEY });
    const experiment = client.experiment(process.argv[1], { local: true });
    await experiment.reward(await experiment.decide(), { value: 1 });`;
  const command = ["--input-type=module", "--eval", script, key];
  await promisify(execFile)(process.execPath, command, { timeout: 60_000 });
  assert.deepEqual(await totals(admin), [1, 1]);
});

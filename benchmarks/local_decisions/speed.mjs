// The Node.js half of speed.py. The first repeat lets the compiler warm up, and is left out.

import { Client } from "../../clients/typescript/dist/index.js";

const [url, key] = process.argv.slice(2);
const decisions = Number(process.argv[4]);
const client = new Client(url, { timeoutMs: 60_000, deadlineMs: 120_000 });
const experiment = client.experiment(key, { local: { pollMs: 3_600_000, uploadMs: 3_600_000 } });
await experiment.ready();

const anonymous = Array.from({ length: decisions }, () => ({}));
const visitors = anonymous.map((_, number) => ({ subject: `visitor-${number}` }));
const cases = {
  "No subject": () => anonymous.forEach((request) => experiment.decideNow(request)),
  "With a subject": () => visitors.forEach((request) => experiment.decideNow(request)),
  "With a subject, awaited": async () => {
    for (const request of visitors) await experiment.decide(request);
  },
};

function median(microseconds) {
  const sorted = microseconds.slice(1).sort((a, b) => a - b);
  return (sorted[sorted.length >> 1] / decisions).toFixed(2);
}

for (const [name, decide] of Object.entries(cases)) {
  const [calls, totals] = [[], []];
  for (let repeat = 0; repeat < 6; repeat++) {
    const [start, processor] = [performance.now(), process.cpuUsage()];
    await decide();
    calls.push(1000 * (performance.now() - start));
    await experiment.flush();
    const { user, system } = process.cpuUsage(processor);
    totals.push(user + system);
  }
  console.log(`| Node.js | ${name} | ${median(calls)} | ${median(totals)} |`);
}
await client.close();

// A real server, at BANDIT_URL, behind a proxy that can spoil requests.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, type ClientOptions, type Definition } from "markov-bandit-client";

export const SERVER = process.env.BANDIT_URL!;
export const KEY = process.env.BANDIT_KEY!;

type Fault = "lose answer" | "hang" | { status: number; headers?: Record<string, string> };

/** Creates an experiment. `admin` reaches it directly, and `client` through the proxy. */
export async function setUp(
  t: TestContext,
  fields: Partial<Definition> = {},
  options: ClientOptions = {},
) {
  const proxy = {
    /** Spoils the next requests. */
    faults: [] as (Fault | undefined)[],
    isDown: false,
    arrivals: [] as number[],
  };
  const relay = createServer(async (request, response) => {
    proxy.arrivals.push(performance.now());
    const body = await text(request);
    const fault = proxy.isDown ? { status: 502 } : proxy.faults.shift();
    if (typeof fault === "object") {
      return response.writeHead(fault.status, fault.headers).end("<html>A proxy's page</html>");
    }
    const { host, connection, ...headers } = request.headers as Record<string, string>;
    const { method, url } = request;
    const answer = await fetch(SERVER + url, { method, headers, body: body || null });
    const content = Buffer.from(await answer.arrayBuffer());
    if (fault === "lose answer") return response.destroy();
    if (fault !== "hang")
      response.writeHead(answer.status, [...answer.headers].flat()).end(content);
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(relay.address() as AddressInfo).port}`;
  const warnings: string[] = [];
  const client = new Client(url, {
    key: KEY,
    warn: (warning) => warnings.push(warning),
    ...options,
  });
  t.after(async () => {
    await client.close();
    relay.close().closeAllConnections();
  });

  const key = randomUUID();
  const admin = new Client(SERVER, { key: KEY }).experiment(key);
  const model = { family: "bernoulli" };
  await admin.create({ arms: ["a", "b", "c"], model, policy: { name: "thompson" }, ...fields });
  return { key, admin, client, proxy, warnings };
}

export async function until(condition: () => unknown): Promise<void> {
  const end = performance.now() + 60_000;
  while (!(await condition())) {
    if (performance.now() > end) throw new Error(`still not so: ${condition}`);
    await sleep(30);
  }
}

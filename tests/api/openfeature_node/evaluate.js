// node evaluate.js URL KEY FLAG...  prints what the official providers make of each flag.

import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OFREPWebProvider } from "@openfeature/ofrep-web-provider";
import { OpenFeature as server } from "@openfeature/server-sdk";
import { OpenFeature as web } from "@openfeature/web-sdk";

const [baseUrl, key, ...flags] = process.argv.slice(2);
const options = { baseUrl, headers: [["X-API-Key", key]], timeoutMs: 60_000 };
const context = { targetingKey: "visitor", plan: "pro" };

await web.setProviderAndWait(new OFREPWebProvider(options), context);
await server.setProviderAndWait(new OFREPProvider(options));
const seen = { web: [], server: [] };
for (const flag of flags) {
  seen.web.push(web.getClient().getStringDetails(flag, "fallback"));
  seen.server.push(await server.getClient().getStringDetails(flag, "fallback", context));
}
console.log(JSON.stringify(seen));
await Promise.all([web.close(), server.close()]);

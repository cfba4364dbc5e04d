import { readFileSync } from "node:fs";
import { InvalidWebhook, Secondkey, verifyWebhook } from "secondkey-client";

const keys = new Secondkey();
const [secret, body, headers] = JSON.parse(process.argv[2]);
console.log(verifyWebhook(secret, body, headers).data.approval.action.arguments.id.toString());
try {
  verifyWebhook(secret, `${body} `, headers);
} catch (error) {
  console.log(error instanceof InvalidWebhook ? "forged" : error);
}

const close = keys.gate("close", { before: () => ({ state: readFileSync("state", "utf8") }) }, () => "closed");
await keys.run("extras", { contract: { deliverables: ["ticket"], heartbeatEveryMs: 600000 } }, async (run) => {
  await close({ id: 1 }, { signal: AbortSignal.timeout(1500) }).catch((error) =>
    console.log(error.name === "TimeoutError" ? "stopped" : error),
  );
  run.message("user", "Close it.");
  run.modelCall("gpt-4.1", { inputTokens: 10000, cachedTokens: 9000, outputTokens: 500 });
  run.modelCall("claude-haiku-4-5", { inputTokens: 101000, cacheWriteTokens: 100000 });
  run.event("no such type");
  run.progress("looked");
  run.wait("stock", { owner: "warehouse", deadline: new Date(Date.now() + 600000), resumeToken: "t" });
  run.waitEnded("stock");
  run.effect("op-1", "verified");
  console.log(await close({ id: 1 }));
  run.deliverable("ticket", true);
});

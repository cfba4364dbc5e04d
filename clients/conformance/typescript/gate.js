import { NotRun, Rejected } from "secondkey-client";
import { keys, pay, settings } from "./shared.js";

const gated = keys.gate("pay", { destination: "payments", timeoutMs: settings.timeout * 1000 }, pay);

try {
  console.log(
    JSON.stringify({ outcome: "done", result: await keys.run(settings.run, {}, () => gated(settings.arguments)) }),
  );
} catch (error) {
  if (!(error instanceof NotRun || error instanceof Rejected)) throw error;
  console.log(JSON.stringify({ outcome: error.code ?? "rejected" }));
}

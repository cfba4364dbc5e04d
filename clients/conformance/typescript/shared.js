import { parseJson, Rejected, Secondkey, stringifyJson } from "secondkey-client";

export const settings = parseJson(process.argv[2]);
export const keys = new Secondkey({ retryForMs: settings.retry_for * 1000, leaseMs: settings.lease * 1000 });

export async function pay(args, execution) {
  const headers = { "Idempotency-Key": execution.operationId, "Secondkey-Proof": execution.proof };
  const response = await fetch(`${settings.destination}/pay`, { method: "POST", headers, body: stringifyJson(args) });
  if (!response.ok) throw new Rejected("The destination refused.");
  return response.json();
}

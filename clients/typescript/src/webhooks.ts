import { Webhook } from "standardwebhooks";
import { SecondkeyError } from "./errors.js";
import { parseJson } from "./json.js";
import type { Approval } from "./types.js";

export class InvalidWebhook extends SecondkeyError {}

export interface Resume {
  /** The same on every attempt at one delivery: use it to drop repeats. */
  id: string;
  type: "approval.resolved" | "effect.settled" | "run.cancelled";
  timestamp: string;
  data: { approval?: Approval; resume_token?: string | null; run?: { id: string; key: string } };
}

/** Check a webhook's signature and age, and read it. `body` must be exactly as it arrived. */
export function verifyWebhook(
  secret: string,
  body: string | Uint8Array,
  headers: Headers | Record<string, string | string[] | undefined>,
): Resume {
  const entries = headers instanceof Headers ? [...headers] : Object.entries(headers);
  const named = Object.fromEntries(entries.map(([name, value]) => [name.toLowerCase(), String(value ?? "")]));
  const text = typeof body === "string" ? body : Buffer.from(body).toString();
  const webhook = new Webhook(secret);
  try {
    webhook.verify(text, named);
  } catch (error) {
    throw new InvalidWebhook(`This webhook is not from Secondkey, or is too old: ${(error as Error).message}`);
  }
  return { ...(parseJson(text) as unknown as Resume), id: named["webhook-id"] as string };
}

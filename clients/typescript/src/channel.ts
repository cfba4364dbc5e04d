/** HTTP with retries. Every route that the client uses is safe to repeat. */

import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, Unreachable } from "./errors.js";
import { isObject, type Json, parseJson, stringifyJson } from "./json.js";
import type { Problem } from "./types.js";

const PASSING_STATUSES = new Set([408, 429, 500, 502, 503, 504]);
const REPLY_TIMEOUT_MS = 30_000;
const LONGEST_BACKOFF_MS = 3_000;
const LONGEST_RETRY_AFTER_MS = 300_000;

export interface Sending {
  body?: unknown;
  signal?: AbortSignal;
  /** How long the server was asked to hold the reply. */
  heldMs?: number;
  retryForMs?: number;
}

type Attempt = { status: number; text: string } | { failure: string; retryAfterMs: number };

export class Channel {
  readonly #token: string;

  constructor(
    readonly url: string,
    token: string,
    private readonly retryForMs: number,
    readonly log: (message: string) => void,
  ) {
    this.#token = token;
  }

  async send<T>(method: "GET" | "POST", path: string, sending: Sending = {}): Promise<T> {
    const body = sending.body === undefined ? undefined : stringifyJson(sending.body);
    let giveUpAt: number | undefined;
    for (let backoff = 100; ; backoff = Math.min(backoff * 2, LONGEST_BACKOFF_MS)) {
      const attempt = await this.attempt(method, path, body, sending);
      if ("status" in attempt) return read(attempt.status, attempt.text) as T;
      // Timed from the first failure, since a long poll may have been held for a while before it.
      giveUpAt ??= performance.now() + (sending.retryForMs ?? this.retryForMs);
      const left = giveUpAt - performance.now();
      if (left <= 0 || attempt.retryAfterMs > LONGEST_RETRY_AFTER_MS) {
        throw new Unreachable(`Secondkey at ${this.url} cannot be reached (${attempt.failure}).`, "unreachable");
      }
      const pause = Math.max(attempt.retryAfterMs, Math.min((backoff * (1 + Math.random())) / 2, left));
      await sleep(pause, undefined, { signal: sending.signal }).catch(() => sending.signal?.throwIfAborted());
    }
  }

  private async attempt(method: string, path: string, body: string | undefined, sending: Sending): Promise<Attempt> {
    // Not AbortSignal.any: on Node 20 a timeout signal inside it can be collected before it fires.
    const stop = new AbortController();
    const abort = () => stop.abort();
    const timer = setTimeout(abort, REPLY_TIMEOUT_MS + (sending.heldMs ?? 0));
    sending.signal?.addEventListener("abort", abort);
    try {
      sending.signal?.throwIfAborted();
      const headers = { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" };
      const options = { method, headers, body, signal: stop.signal, redirect: "manual" } as const;
      const response = await fetch(`${this.url}/api/v1/${path}`, options);
      const text = await response.text();
      if (!PASSING_STATUSES.has(response.status)) return { status: response.status, text };
      return { failure: `HTTP ${response.status}`, retryAfterMs: retryAfterMs(response.headers.get("Retry-After")) };
    } catch (error) {
      sending.signal?.throwIfAborted();
      return { failure: String((error as Error).cause ?? error), retryAfterMs: 0 };
    } finally {
      clearTimeout(timer);
      sending.signal?.removeEventListener("abort", abort);
    }
  }
}

function read(status: number, text: string): Json {
  let body: Json = null;
  try {
    body = parseJson(text);
  } catch {
    // Said below, with the likely cause.
  }
  if (!isObject(body)) {
    const detail = `The server answered ${status} without usable JSON. Is SECONDKEY_URL right?`;
    throw new ApiError(status, { code: "unexpected_reply", detail });
  }
  if (status >= 300) throw new ApiError(status, body as unknown as Problem);
  return body;
}

function retryAfterMs(header: string | null): number {
  if (!header) return 0;
  return /^\d+$/.test(header) ? Number(header) * 1000 : Math.max(Date.parse(header) - Date.now(), 0) || 0;
}

import { createHmac, randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { Channel } from "./channel.js";
import { Receipts } from "./events.js";
import { type Json, stableText } from "./json.js";

export interface Contract {
  outcome?: string;
  owner?: string;
  deadline?: Date;
  deliverables?: string[];
  verifiers?: string[];
  /** Heartbeats are then sent by themselves. */
  heartbeatEveryMs?: number;
  progressEveryMs?: number;
}

export interface RunOptions {
  /** Who the agent acts for, from your application's own sign-in and never from the model. */
  requestedBy?: string;
  title?: string;
  contract?: Contract;
  /** The key or id of the run that this one is part of. */
  parent?: string;
  correlationId?: string;
  trigger?: { kind: string; id: string };
  /** Where resumes go, and the token that they carry. */
  runtime?: string;
  resumeToken?: string;
  /** Defaults for the run's gated calls. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Set both to false to share a run with other workers. */
  assign?: boolean;
  finish?: boolean;
}

interface RunRecord {
  id: string;
  key: string;
  url: string;
  epoch: number;
  ended?: string | null;
  call_salt: string | null;
}

/** One attempt at a run. */
export class Run extends Receipts {
  /** When a trigger comes again under a new key, this is the key of the run that it first started. */
  readonly key: string;
  readonly url: string;
  readonly #salt: string;
  readonly #taken = new Set<string>();
  #heartbeat: NodeJS.Timeout | undefined;
  #finished = false;
  /** @internal Whether a request of this run or of a child may still be open. */
  leftOpen = false;

  private constructor(
    /** @internal */
    readonly channel: Channel,
    record: RunRecord,
    readonly options: RunOptions,
  ) {
    super(channel, record.id, record.epoch);
    this.key = record.key;
    this.url = record.url;
    this.#salt = record.call_salt ?? "";
  }

  /** @internal */
  static async open(channel: Channel, key: string, options: RunOptions): Promise<Run> {
    const { title, parent, trigger, contract, signal } = options;
    const body = {
      key,
      title,
      parent,
      trigger,
      correlation_id: options.correlationId,
      contract: contract && sent(contract),
    };
    const created = await channel.send<RunRecord>("POST", "runs", { body, signal });
    // Assigning would bring back a run that a person has ended.
    if (["cancelled", "stopped"].includes(created.ended ?? ""))
      return new Run(channel, created, { ...options, finish: false });
    if (options.assign === false) return new Run(channel, created, options);
    const worker = `${hostname()}:${process.pid}:${randomBytes(4).toString("hex")}`;
    const assigned = await channel.send<RunRecord>("POST", `runs/${created.id}/assign`, { body: { worker }, signal });
    const run = new Run(channel, assigned, options);
    run.event("started", { worker });
    if (contract?.heartbeatEveryMs)
      run.#heartbeat = setInterval(() => run.heartbeat(), contract.heartbeatEveryMs / 3).unref();
    return run;
  }

  /** End the run now, which cancels its unclaimed requests. */
  finish(status: "completed" | "failed" | "cancelled" = "completed"): void {
    this.#finished = true;
    this.event("finished", { status });
  }

  /** @internal */
  async close(completed: boolean): Promise<void> {
    clearInterval(this.#heartbeat);
    if (!this.#finished) {
      this.leftOpen ||= !completed || (await this.#hasOpenRequest());
      if (!this.leftOpen && this.options.finish !== false) this.finish();
    }
    await this.flush();
  }

  /** @internal Keyed, so that a call id cannot be used to guess a redacted argument. */
  digest(value: Json): string {
    return createHmac("sha256", this.#salt).update(stableText(value)).digest("hex").slice(0, 24);
  }

  /** @internal The id of the first occurrence of this call that is neither spent nor under way. */
  takeCallId(call: Json): string {
    const digest = this.digest(call);
    let occurrence = 1;
    while (this.#taken.has(`${digest}-${occurrence}`)) occurrence++;
    this.#taken.add(`${digest}-${occurrence}`);
    return `${digest}-${occurrence}`;
  }

  /** @internal The call reached no final outcome, so the next one like it is a retry and must find the same request. */
  giveBack(callId: string): void {
    this.#taken.delete(callId);
  }

  /** The server is asked, because an earlier process may have left a request that this one never met. */
  async #hasOpenRequest(): Promise<boolean> {
    try {
      const path = `approvals?run=${this.id}&open=true&limit=1`;
      return (await this.channel.send<{ results: Json[] }>("GET", path, { retryForMs: 3000 })).results.length > 0;
    } catch (error) {
      this.channel.log(`Run ${this.key} was left unfinished: ${error}`);
      return true;
    }
  }
}

function sent({ heartbeatEveryMs, progressEveryMs, ...rest }: Contract): object {
  return {
    ...rest,
    heartbeat_every: heartbeatEveryMs && heartbeatEveryMs / 1000,
    progress_every: progressEveryMs && progressEveryMs / 1000,
  };
}

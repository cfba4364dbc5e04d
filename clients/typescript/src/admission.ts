/** From a proposal to the go-ahead: propose, wait, apply edits, claim. */

import { randomUUID } from "node:crypto";
import {
  ApiError,
  Cancelled,
  Denied,
  EffectUnknown,
  Expired,
  Fenced,
  NotRun,
  StillPending,
  Superseded,
} from "./errors.js";
import { exactCopy, type JsonObject, patched } from "./json.js";
import type { Run } from "./run.js";
import type { Action, Approval, Computed, GateOptions } from "./types.js";

const LONG_POLL_MS = 55_000;
const EFFECT_POLL_MS = 5_000;
const MOST_UNATTENDED_REOPENINGS = 3;
const STALE = ["stale_state", "lapsed", "authority_revoked"];
const ENDINGS: Record<string, typeof NotRun> = {
  denied: Denied,
  expired: Expired,
  cancelled: Cancelled,
  superseded: Superseded,
};
const REFUSALS: Record<string, typeof NotRun> = {
  stale_epoch: Fenced,
  effect_unknown: EffectUnknown,
  not_approved: Denied,
};

interface Grant {
  operation_id: string;
  proof: string;
}

/** Leave to run the action once. */
export interface Permit {
  kind: "permit";
  approval: Approval;
  action: Action;
  claimId: string;
  proof: string;
}

/** The action has run before. */
export interface Recorded {
  kind: "recorded";
  approval: Approval;
}

type Proposed = Approval & { claim?: Grant };

/** One call's way to a `Permit`, a `Recorded` outcome or a `NotRun`. */
export class Admission<A> {
  readonly #claimId = randomUUID();
  readonly #patienceEnds: number;
  readonly signal: AbortSignal;
  #reopenings = 0;

  constructor(
    private readonly run: Run,
    private readonly action: Action,
    private readonly callId: string,
    private readonly options: GateOptions<A>,
    private readonly leaseMs: number,
  ) {
    this.#patienceEnds = performance.now() + (options.timeoutMs ?? run.options.timeoutMs ?? Number.POSITIVE_INFINITY);
    this.signal = AbortSignal.any([options.signal, run.options.signal].filter((signal) => signal !== undefined));
  }

  /** With `claim`, an action that policy allows is claimed in the same round trip. */
  async propose(claim: boolean): Promise<Proposed> {
    let context: object;
    try {
      context = await this.context(this.action.arguments as A);
    } catch (error) {
      // `before` may fail on a replay just because the action succeeded, say by deleting the record.
      const query = new URLSearchParams({ run: this.run.id, call_id: this.callId, limit: "1" });
      const [earlier] = (await this.get<{ results: Approval[] }>(`approvals?${query}`)).results;
      if (!earlier || earlier.effect.state === "none") throw error;
      return earlier;
    }
    const { requestedBy, runtime, resumeToken } = this.run.options;
    const identity = { run: this.run.key, call_id: this.callId, epoch: this.run.epoch, requested_by: requestedBy };
    const resume = runtime || resumeToken ? { runtime, token: resumeToken } : undefined;
    const terms = claim && !this.options.before ? this.claimTerms() : undefined;
    try {
      return await this.post("approvals", { ...identity, action: this.action, ...context, resume, claim: terms });
    } catch (error) {
      throw this.refused(error);
    }
  }

  async admit(): Promise<Permit | Recorded> {
    let outcome: Permit | Recorded | Proposed = await this.propose(true);
    while (!("kind" in outcome)) outcome = await this.advance(outcome);
    return outcome;
  }

  private async advance(proposed: Proposed): Promise<Permit | Recorded | Approval> {
    if (proposed.status === "pending") this.#reopenings = 0;
    const approval = proposed.effect.state === "none" ? await this.decision(proposed) : proposed;
    const action = await this.edited(approval);
    const permit = { kind: "permit", action, claimId: this.#claimId } as const;
    if (proposed.claim) return { ...permit, approval, proof: proposed.claim.proof };
    const before = await this.before(action.arguments as A).catch((error) => {
      if (approval.effect.state === "none") throw error; // Otherwise the claim's refusal says more.
    });
    try {
      const body = { ...this.claimTerms(), action, before };
      const grant = await this.post<Grant & { approval: Approval }>(`approvals/${approval.id}/claim`, body);
      return { ...permit, approval: grant.approval, proof: grant.proof };
    } catch (error) {
      if (!(error instanceof ApiError && error.problem.approval)) throw error;
      return this.afterRefusal(error, error.problem.approval, approval, action);
    }
  }

  private async decision(first: Approval): Promise<Approval> {
    let approval = first;
    const waiting = `${this.action.tool} is waiting for approval: ${approval.url}`;
    if (approval.status === "pending") this.run.channel.log(waiting);
    while (approval.status === "pending") {
      approval = await this.poll(approval, "decision", LONG_POLL_MS, new StillPending(waiting, "pending", approval));
    }
    if (approval.status !== "approved") throw ended(approval);
    return approval;
  }

  private async edited(approval: Approval): Promise<Action> {
    try {
      const args = patched(this.action.arguments, approval.changes);
      if (approval.changes.length > 0 && approval.effect.state === "none") await this.options.validate?.(args);
      return { ...this.action, arguments: args };
    } catch (error) {
      // Nobody should wait on a request that this call can never use.
      const reason = `The reviewer's edit does not fit the tool: ${(error as Error).message}`.slice(0, 2000);
      throw ended(await this.post<Approval>(`approvals/${approval.id}/cancel`, { reason }));
    }
  }

  private async afterRefusal(
    error: ApiError,
    now: Approval,
    claimed: Approval,
    action: Action,
  ): Promise<Recorded | Approval> {
    if (error.code === "already_done") return { kind: "recorded", approval: now };
    if (error.code === "in_progress") {
      const held = new StillPending(`${action.tool} is being run by another worker.`, error.code, now);
      return this.poll(now, "effect", EFFECT_POLL_MS, held);
    }
    if (STALE.includes(error.code)) return this.reopen(now, action.arguments as A);
    const movedOn = now.status !== claimed.status || now.revision !== claimed.revision;
    if (movedOn && ["not_approved", "fingerprint_mismatch"].includes(error.code)) return now;
    throw this.refused(error, now);
  }

  private async reopen(approval: Approval, args: A): Promise<Approval> {
    if (++this.#reopenings > MOST_UNATTENDED_REOPENINGS) {
      const message = `${this.action.tool} goes stale as soon as it is approved. Does \`before\` return something new each time?`;
      throw new NotRun(message, "stale_state", approval);
    }
    const state = { before: await this.before(args), after: await computed(this.options.after, args) };
    try {
      return await this.post(`approvals/${approval.id}/reopen`, state);
    } catch (error) {
      if (!(error instanceof ApiError && error.code === "not_reopenable")) throw error;
      return this.get(`approvals/${approval.id}`); // Someone else has reopened or closed it.
    }
  }

  private poll(approval: Approval, until: string, mostMs: number, impatience: StillPending): Promise<Approval> {
    const heldMs = Math.min(this.#patienceEnds - performance.now(), mostMs);
    if (heldMs <= 0) throw impatience;
    return this.get(`approvals/${approval.id}?until=${until}&wait=${(heldMs / 1000).toFixed(3)}`, heldMs);
  }

  private async context(args: A): Promise<object> {
    const { after, summary, discloses, estimatedCost, deadline, undoes, form } = this.options;
    const fields = Object.entries({ after, summary, discloses, estimated_cost: estimatedCost, deadline, undoes, form });
    const values = await Promise.all(
      fields.map(async ([name, option]) => [name, await computed<A, unknown>(option, args)]),
    );
    return { ...Object.fromEntries(values), before: await this.before(args) };
  }

  /** "There is no such record" is a state too, and the claim must notice when one appears. */
  private async before(args: A): Promise<unknown> {
    return this.options.before && ((await this.options.before(structuredClone(args))) ?? {});
  }

  private claimTerms(): object {
    return { claim_id: this.#claimId, epoch: this.run.epoch, lease: this.leaseMs / 1000 };
  }

  private refused(error: unknown, approval?: Approval): unknown {
    if (!(error instanceof ApiError && error.status === 409)) return error;
    const Kind = REFUSALS[error.code] ?? NotRun;
    return new Kind(`${this.action.tool} was not run: ${error.problem.detail}`, error.code, approval, { cause: error });
  }

  private get<T>(path: string, heldMs = 0): Promise<T> {
    return this.run.channel.send("GET", path, { heldMs, signal: this.signal });
  }

  /** Not abortable once sent: a claim whose reply nobody reads would become an unknown effect. */
  private post<T>(path: string, body: object): Promise<T> {
    this.signal.throwIfAborted();
    return this.run.channel.send("POST", path, { body });
  }
}

export function actionOf(tool: string, args: unknown, destination: string | undefined): Action {
  return { tool, arguments: exactCopy(args, tool) as JsonObject, destination: destination ?? null };
}

async function computed<A, T>(option: Computed<A, T> | undefined, args: A): Promise<T | undefined> {
  return typeof option === "function" ? (option as (args: A) => T)(structuredClone(args)) : option;
}

function ended(approval: Approval): NotRun {
  const outcome = approval.status === "expired" ? "expired before anyone decided." : `was ${approval.status}.`;
  const reason = approval.status === "expired" ? "" : ` ${approval.reason ?? ""}`;
  const Kind = ENDINGS[approval.status] ?? NotRun;
  return new Kind(`${approval.action.tool} ${outcome}${reason}`.trim(), approval.status, approval);
}

/** From the go-ahead to the report: hold the lease while the tool runs, then say what happened. */

import type { Permit } from "./admission.js";
import { AlreadyDone, EffectUnknown, Rejected } from "./errors.js";
import { isAboutContent } from "./events.js";
import { isObject, type Json, stableText } from "./json.js";
import type { Run } from "./run.js";
import type { Approval, Execution } from "./types.js";

const RESULT_OMITTED = { secondkey: "The result was too large to record." };
const EARLIER_ATTEMPT = "The destination refused this attempt, but an earlier one may have taken effect.";

export type Tool<A, R> = (args: A, execution: Execution) => R | Promise<R>;

export async function perform<A, R>(
  run: Run,
  permit: Permit,
  tool: Tool<A, R>,
  leaseMs: number,
  signal: AbortSignal,
): Promise<R> {
  const { approval, action, proof } = permit;
  const execution: Execution = { operationId: approval.effect.operation_id, proof, approval, signal };
  const send = (fields: object) =>
    run.channel.send<Approval>("POST", `approvals/${approval.id}/effect`, {
      body: { claim_id: permit.claimId, ...fields },
    });
  const renew = () =>
    send({ state: "attempted" }).catch((error) => run.channel.log(`A lease was not renewed: ${error}`));
  const renewal = setInterval(renew, leaseMs / 3).unref();
  const started = performance.now();

  // The tool has run, so a failure to report must not look to the caller like a failure of the tool.
  async function report(state: string, result: unknown, error?: Error): Promise<Approval | undefined> {
    const fields = { state, retryable: error instanceof Rejected && error.retryable };
    const reported = await send({ ...fields, result, reference: execution.reference })
      .catch((failure) =>
        isAboutContent(failure) ? send({ ...fields, result: RESULT_OMITTED }) : Promise.reject(failure),
      )
      .catch((failure) => run.channel.log(`Could not report ${approval.id} as ${state}; reconcile it: ${failure}`));
    clearInterval(renewal);
    const duration = Math.max(performance.now() - started, 1) / 1000;
    run.event("tool_call", { call_id: approval.call_id, tool: action.tool, duration, error: error?.name });
    return reported || undefined;
  }

  try {
    const result = await tool(structuredClone(action.arguments) as A, execution);
    await report("verified", result);
    return result;
  } catch (error) {
    if (error instanceof Rejected) {
      const reported = await report("rejected", { message: error.message, result: error.result }, error);
      if (!error.retryable && reported?.effect.state === "unknown")
        throw new EffectUnknown(EARLIER_ATTEMPT, "effect_unknown", reported);
    } else await report("unknown", null, error instanceof Error ? error : new Error());
    throw error;
  }
}

/** What the earlier execution returned or threw. */
export function replay(approval: Approval): Json {
  const { state, result } = approval.effect;
  if (state === "rejected") {
    const said = isObject(result) && typeof result.message === "string";
    throw said
      ? new Rejected(result.message as string, { result: result.result })
      : new Rejected("The destination refused.", { result });
  }
  if (stableText(result) === stableText(RESULT_OMITTED)) {
    throw new AlreadyDone(
      `${approval.action.tool} has already run; its result could not be recorded.`,
      "already_done",
      approval,
    );
  }
  return result;
}

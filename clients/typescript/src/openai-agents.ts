/** The OpenAI Agents SDK. A call that must wait uses the SDK's own pause, so the process may exit meanwhile. */

import {
  type Agent,
  type AgentInputItem,
  type FunctionTool,
  type RunContext,
  Runner,
  RunState,
  type RunToolApprovalItem,
  tool,
} from "@openai/agents";
import type { Secondkey } from "./client.js";
import {
  AlreadyDone,
  Denied,
  EffectUnknown,
  Failed,
  Fenced,
  NotRun,
  Rejected,
  SentBack,
  StillPending,
  Unreachable,
} from "./errors.js";
import { isObject, type JsonObject, parseJson, stringifyJson } from "./json.js";
import { isJudgedAgain, turnPrefix } from "./requests.js";
import { asData } from "./results.js";
import type { Approval, Execution, GateOptions } from "./types.js";

// biome-ignore lint/suspicious/noExplicitAny: the SDK's agent type is invariant in its context and output
type AnyAgent = Agent<any, any>;
type AnyState = RunState<unknown, AnyAgent>;
type Result = Awaited<ReturnType<typeof runOnce>>;

export interface GatedToolOptions<A, Context> extends Omit<GateOptions<A>, "callId" | "timeoutMs" | "validate"> {
  name: string;
  description: string;
  /** A Zod object, or a strict JSON Schema. Only a JSON Schema lets an integer beyond 2^53 through, as a `bigint`. */
  parameters: { parse(value: unknown): A } | Record<string, unknown>;
  execute: (args: A, execution: Execution, context: RunContext<Context>) => unknown;
}

export interface Outcome {
  result: Result;
  /** The requests that a person has yet to decide. If there are any, store `result.state.toString()`. */
  waiting: Approval[];
}

type Proposer = (callId: string, input: string) => Promise<Approval | undefined>;

const proposers = new WeakMap<object, Proposer>();

/** A function tool that runs only with Secondkey's go-ahead, and once for each. */
export function gatedTool<A extends object, Context = unknown>(
  keys: Secondkey,
  { name, description, parameters, execute, ...gate }: GatedToolOptions<A, Context>,
): FunctionTool<Context> {
  const check = (args: JsonObject) => (typeof parameters.parse === "function" ? parameters.parse(args) : args) as A;
  // The digest keeps a call id that the model reuses from standing for other arguments.
  const options = (callId: string, args: A) => ({
    ...gate,
    callId: `${turnPrefix(keys.currentRun().turn)}${callId.slice(0, 200)}-${keys.currentRun().digest([name, args as JsonObject])}`,
    keepsResults: true,
    timeoutMs: 0,
    validate: check,
  });

  const invoke: FunctionTool<Context>["invoke"] = async (context, input, details) => {
    const args = read(input, check);
    if (typeof args === "string") return args;
    let approval: Approval | undefined;
    try {
      const call = options(details?.toolCall?.callId ?? "call", args);
      const result = await keys.call(name, args, call, async (approved, execution) => {
        approval = execution.approval;
        const returned = await execute(approved, execution, context);
        // The model gets text or the SDK's own parts, so a replay needs no more than that.
        return outputParts(returned) ? returned : asData(returned);
      });
      // The SDK's types say text, but it also takes its parts from here.
      return forModel(result, approval ?? (await keys.propose(name, args, call).catch(() => undefined))) as string;
    } catch (error) {
      return refusalText(name, error, approval !== undefined);
    }
  };

  // Every call pauses the SDK, since only its interruptions carry the arguments as the model wrote them.
  const described = tool({
    name,
    description,
    parameters,
    needsApproval: true,
    errorFunction: null,
    execute: () => "",
  } as never);
  const gated = { ...described, invoke } as FunctionTool<Context>;
  proposers.set(invoke, async (callId, input) => {
    const args = read(input, check);
    return typeof args === "string" ? undefined : keys.propose(name, args, options(callId, args));
  });
  return gated;
}

/**
 * Run an agent, inside `keys.run`, until it is done or every gated call waits for a person. To resume, in this or
 * another process, pass `await RunState.fromString(agent, stored)` as the input.
 */
export async function runGated(
  keys: Secondkey,
  agent: AnyAgent,
  input: Parameters<typeof runOnce>[2],
  runner = new Runner(),
): Promise<Outcome> {
  if (input instanceof RunState) await answerInterruptions(input);
  else recordInput(keys, input);
  for (let next = input; ; ) {
    const seen = next instanceof RunState ? responses(next) : 0;
    const result = await runOnce(runner, agent, next);
    recordReplies(keys, result, seen);
    const { waiting, answered } = await answerInterruptions(result.state);
    if (answered === 0) return { result, waiting };
    next = result.state;
  }
}

/** For a loop of your own, such as a streamed one: propose the paused calls, and release those that are resolved. */
export async function answerInterruptions(state: AnyState): Promise<{ waiting: Approval[]; answered: number }> {
  const waiting: Approval[] = [];
  let answered = 0;
  for (const item of state.getInterruptions()) {
    const propose = proposerOf(item);
    if (!propose || item.rawItem.type !== "function_call") continue;
    const approval = await propose(item.rawItem.callId, item.rawItem.arguments);
    if (approval?.status === "pending") waiting.push(approval);
    else {
      // A denied call is released too: the tool asks the gate again, and tells the model what became of it.
      state.approve(item);
      answered++;
    }
  }
  return { waiting, answered };
}

function runOnce(runner: Runner, agent: AnyAgent, input: string | AgentInputItem[] | AnyState) {
  return runner.run(agent, input);
}

function proposerOf(item: RunToolApprovalItem): Proposer | undefined {
  const found = item.agent.tools.find((one) => one.type === "function" && one.name === item.name);
  return found?.type === "function" ? proposers.get(found.invoke) : undefined;
}

function responses(state: AnyState): number {
  return state.toJSON().modelResponses.length;
}

/** What the user has said since the model's last reply, and for a new run all that came before. */
function recordInput(keys: Secondkey, input: string | AgentInputItem[]): void {
  // An agent inside a tool is prompted by a model and answers to it, which is no part of the conversation.
  if (keys.isInsideATool) return;
  const run = keys.currentRun();
  const items: AgentInputItem[] = typeof input === "string" ? [{ role: "user", content: input }] : input;
  const replies = items.map((item) => item.type === "function_call" || ("role" in item && item.role === "assistant"));
  recordMessages(keys, items.slice(run.hasConversation ? replies.lastIndexOf(true) + 1 : 0));
  run.hasConversation = true;
}

function recordMessages(keys: Secondkey, items: AgentInputItem[]): void {
  for (const item of keys.isInsideATool ? [] : items) {
    if (!("role" in item) || item.role === "system") continue;
    const parts = typeof item.content === "string" ? [{ text: item.content }] : item.content;
    const text = parts.map((part) => ("text" in part ? part.text : "refusal" in part ? part.refusal : "[attachment]"));
    if (text.some(Boolean)) keys.currentRun().message(item.role, text.join("\n"));
  }
}

function recordReplies(keys: Secondkey, result: Result, seen: number): void {
  const agents = new Set(result.newItems.flatMap((item) => ("agent" in item ? [item.agent] : [])));
  // An agent's model may be an object that hides its name, and after a handoff it did not give every reply.
  const named = agents.size < 2 && typeof result.lastAgent?.model === "string" && result.lastAgent.model;
  for (const { usage, output, providerData } of result.rawResponses.slice(seen)) {
    const model = named || providerData?.model || providerData?.response?.modelId;
    recordMessages(keys, output);
    const detail = (name: string) => usage.inputTokensDetails.reduce((sum, details) => sum + (details[name] ?? 0), 0);
    const cache = { cachedTokens: detail("cached_tokens"), cacheWriteTokens: detail("cache_write_tokens") };
    const tokens = { inputTokens: usage.inputTokens, outputTokens: usage.outputTokens, ...cache };
    keys.currentRun().modelCall((typeof model === "string" && model) || "unknown", tokens);
  }
}

/** The arguments, or what to tell the model about them. */
function read<A extends object>(input: string, check: (args: JsonObject) => A): A | string {
  try {
    const args = parseJson(input || "{}");
    if (!isObject(args)) throw new TypeError("They must be an object.");
    return check(args);
  } catch (error) {
    return `Not run. The arguments are not valid: ${(error as Error).message}`;
  }
}

/** Images and files reach the model only from the SDK's output parts, so a notice joins those. */
function forModel(result: unknown, approval: Approval | undefined): unknown {
  const parts = outputParts(result);
  const text = () => (typeof result === "string" ? result : stringifyJson(result));
  if (!approval?.changes.length) return parts ?? text();
  const edit = `A reviewer changed this call. It ran with ${stringifyJson(approval.action.arguments)}.`;
  const notice = `${edit} That is what they want, so do not repeat it with your original arguments.`;
  return parts ? [{ type: "text", text: notice }, ...parts] : `${notice}\n${text()}`;
}

function outputParts(result: unknown): unknown[] | undefined {
  const parts = Array.isArray(result) ? result : [result];
  const isPart = (part: unknown) =>
    isObject(part) && ["text", "image", "file"].some((type) => part.type === type && part[type] !== undefined);
  return parts.length > 0 && parts.every(isPart) ? parts : undefined;
}

/** What the model can act on becomes its tool result. What only the program can mend is thrown, and the state can be resumed again. */
function refusalText(name: string, error: unknown, started: boolean): string {
  if (error instanceof Failed) return `${name} ran and failed: ${error.message}`;
  if (error instanceof Rejected)
    return `${name} was refused by its destination, and nothing happened: ${error.message}`;
  if (!(error instanceof NotRun) || [Fenced, StillPending, Unreachable].some((kind) => error instanceof kind))
    throw error;
  if (error instanceof EffectUnknown) {
    return `The outcome of an earlier attempt at ${name} is unknown. Do not try it again. Tell the user that a person has to check.`;
  }
  if (started) {
    const stopped = `${name} stopped part of the way, and may have had some effect: ${error.message}`;
    return `${stopped} Do not try it again. Tell the user that a person has to check.`;
  }
  if (error instanceof SentBack) {
    return `Not run. ${error.message} This is not a refusal: put that right, and then you may call ${name} again.`;
  }
  if (error instanceof Denied && !isJudgedAgain(error.approval) && error.approval?.reason_code !== "schema")
    return `Not run. ${error.message} Do not try it again or reach the same end another way.`;
  return error instanceof AlreadyDone ? error.message : `Not run. ${error.message}`;
}

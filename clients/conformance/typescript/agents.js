// The OpenAI Agents SDK with a scripted model. The paused state goes through a file, as it would between processes.

import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, RunState, setTracingDisabled } from "@openai/agents";
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents/testing";
import { NotRun, stringifyJson } from "secondkey-client";
import { gatedTool, runGated } from "secondkey-client/openai-agents";
import { keys, pay, settings } from "./shared.js";

setTracingDisabled(true);

// The model asks for the payment, then repeats what it was told.
const respond = modelResponder(({ request }) => {
  const told = request.input.findLast?.((item) => item.type === "function_call_result");
  return [
    told
      ? assistantMessage(told.output.text)
      : functionCall("pay", stringifyJson(settings.arguments), { callId: "call_1" }),
  ];
});

const properties = { order: { type: "string" }, amount: { type: "number" }, account: { type: "integer" } };
const parameters = { type: "object", properties, required: Object.keys(properties), additionalProperties: false };
const tool = gatedTool(keys, { name: "pay", description: "Pay.", parameters, destination: "payments", execute: pay });
const agent = new Agent({ name: "Payer", model: new ScriptedModel([respond, respond]), tools: [tool] });

const WORDS = {
  denied: /^Not run.*denied/,
  expired: /^Not run.*expired/,
  effect_unknown: /is unknown/,
  rejected: /refused by its/,
};
const stateFile = `state-${settings.arguments.order}.json`;

async function work() {
  for (const giveUp = Date.now() + settings.timeout * 1000; ; await sleep(300)) {
    const input = existsSync(stateFile) ? await RunState.fromString(agent, readFileSync(stateFile, "utf8")) : "Pay.";
    const { result, waiting } = await runGated(keys, agent, input);
    if (waiting.length === 0) return outcomeOf(result.finalOutput);
    writeFileSync(`${stateFile}.${process.pid}`, result.state.toString());
    renameSync(`${stateFile}.${process.pid}`, stateFile);
    if (Date.now() >= giveUp) return { outcome: "pending" };
  }
}

function outcomeOf(told) {
  const outcome = Object.keys(WORDS).find((name) => WORDS[name].test(told));
  return outcome ? { outcome } : { outcome: "done", result: JSON.parse(told.split("\n").at(-1)), told };
}

try {
  console.log(JSON.stringify(await keys.run(settings.run, {}, work)));
} catch (error) {
  const cause = error.error ?? error;
  if (!(cause instanceof NotRun)) throw error;
  console.log(JSON.stringify({ outcome: cause.code }));
}

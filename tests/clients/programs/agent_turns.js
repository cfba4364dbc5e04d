import { Agent, RunState, setTracingDisabled, Usage } from "@openai/agents";
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents/testing";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { Secondkey } from "secondkey-client";
import { gatedTool, runGated } from "secondkey-client/openai-agents";

setTracingDisabled(true);
const keys = new Secondkey();

// The model asks twice for a drawing, then prints what it was told.
const respond = modelResponder(({ request }) => {
  const told = request.input.filter?.((item) => item.type === "function_call_result") ?? [];
  if (told.length < 2) {
    const output = [assistantMessage("Drawing."), functionCall("draw", '{"size": 9}', { callId: `c${told.length}` })];
    const usage = new Usage({ inputTokens: 101000, outputTokens: 0, inputTokensDetails: [{ cache_write_tokens: 100000 }] });
    return { output, usage, providerData: { model: "claude-haiku-4-5" } };
  }
  console.log(JSON.stringify(told.map((item) => item.output)));
  return [assistantMessage("Done.")];
});
const parameters = { type: "object", properties: { size: { type: "integer" } }, required: ["size"], additionalProperties: false };
const execute = () => ({ type: "image", image: { data: new Uint8Array([137, 80]), mediaType: "image/png" } });
const draw = gatedTool(keys, { name: "draw", description: "Draw.", parameters, execute });
const agent = new Agent({ name: "Artist", model: new ScriptedModel([respond, respond]), tools: [draw] });

await keys.run("drawing", {}, async () => {
  const input = existsSync("state") ? await RunState.fromString(agent, readFileSync("state", "utf8")) : "A cat, please.";
  const { result, waiting } = await runGated(keys, agent, input);
  if (waiting.length > 0) writeFileSync("state", result.state.toString());
});

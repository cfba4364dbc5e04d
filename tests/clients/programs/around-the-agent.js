// What the README's example of the OpenAI Agents SDK leaves to its reader, and a scripted model.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setDefaultModelProvider, setTracingDisabled } from "@openai/agents";
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents/testing";
import { Secondkey } from "secondkey-client";

const keys = new Secondkey();
const [ticket, requestedBy, question] = ["ticket-1", "dana@example.com", "Refund W1."];
const stored = existsSync(ticket) && readFileSync(ticket, "utf8");
const properties = { order: { type: "string" } };
const parameters = { type: "object", properties, required: ["order"], additionalProperties: false };
const execute = ({ order }) => console.log(`Refunded ${order}`);
const respond = modelResponder(() => [
  stored ? assistantMessage("Done.") : functionCall("refund", '{"order": "W1"}', { callId: "call_1" }),
]);

function store(name, state) {
  writeFileSync(name, state);
  console.log("Stored.");
}

setTracingDisabled(true);
setDefaultModelProvider({ getModel: () => new ScriptedModel([respond]) });

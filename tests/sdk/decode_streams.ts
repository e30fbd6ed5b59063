// Decodes response bodies with the stream helpers of the official SDKs. An injected `fetch`
// supplies each body, so nothing is sent.
//
// Usage: node decode_streams.ts FILE
// FILE is a JSON array of `Fixture`. Prints a JSON array with a `DecodedReply` for each, or
// `{"error": MESSAGE}` if the SDK rejects the stream.

import { readFileSync } from "node:fs";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

interface Fixture {
  api: keyof typeof DECODERS;
  body: string;
}

/** A reply in a form that is independent of the API. */
interface DecodedReply {
  text: string;
  /** The id, the name and the arguments of each call. */
  calls: [string, string, unknown][];
  /** The reasoning blocks and the other blocks that must be sent back unchanged. */
  opaque: unknown[];
  end: string;
  /** All input tokens, the cached input tokens, and the output tokens. */
  usage: [number, number, number];
}

/** The documented reasons to stop, by the name that the log has for each. */
const REPLY_ENDS: Record<string, string[]> = {
  finished: ["stop", "tool_calls", "end_turn", "tool_use", "stop_sequence", "completed"],
  output_limit: ["length", "max_tokens", "max_output_tokens"],
  paused: ["pause_turn"],
  refused: ["content_filter", "refusal"],
};

function parseStopReason(reason: string | null | undefined): string {
  const entry = Object.entries(REPLY_ENDS).find(([, reasons]) => reasons.includes(reason ?? ""));
  if (entry === undefined) {
    throw new Error(`undocumented reason to stop: ${reason}`);
  }
  return entry[0];
}

function parseArguments(text: string): unknown {
  try {
    return JSON.parse(text || "{}");
  } catch {
    return text;
  }
}

function createClientOptions(body: string) {
  const headers = { "content-type": "text/event-stream" };
  return {
    apiKey: "unused",
    baseURL: "http://127.0.0.1",
    maxRetries: 0,
    logLevel: "off" as const,
    fetch: async () => new Response(body, { headers }),
  };
}

async function decodeChat(body: string): Promise<DecodedReply> {
  const client = new OpenAI(createClientOptions(body));
  const stream = client.chat.completions.stream({ model: "m", messages: [] });
  const { choices, usage } = await stream.finalChatCompletion();
  const message = choices[0]?.message;
  return {
    text: (message?.content ?? "") + (message?.refusal ?? ""),
    calls: (message?.tool_calls ?? [])
      .filter((call) => call.type === "function")
      .map((call) => [call.id, call.function.name, parseArguments(call.function.arguments)]),
    opaque: [],
    end: parseStopReason(message?.refusal ? "refusal" : choices[0]?.finish_reason),
    usage: [
      usage?.prompt_tokens ?? 0,
      usage?.prompt_tokens_details?.cached_tokens ?? 0,
      usage?.completion_tokens ?? 0,
    ],
  };
}

async function decodeMessages(body: string): Promise<DecodedReply> {
  const client = new Anthropic(createClientOptions(body));
  const stream = client.messages.stream({ model: "m", max_tokens: 1, messages: [] });
  const { content, stop_reason: stopReason, usage } = await stream.finalMessage();
  const cacheReadTokens = usage.cache_read_input_tokens ?? 0;
  const cacheWriteTokens = usage.cache_creation_input_tokens ?? 0;
  return {
    text: content.map((block) => (block.type === "text" ? block.text : "")).join(""),
    calls: content
      .filter((block) => block.type === "tool_use")
      .map((call) => [call.id, call.name, call.input]),
    opaque: content.filter((block) => block.type !== "text" && block.type !== "tool_use"),
    end: parseStopReason(stopReason),
    usage: [
      usage.input_tokens + cacheReadTokens + cacheWriteTokens,
      cacheReadTokens,
      usage.output_tokens,
    ],
  };
}

async function decodeResponses(body: string): Promise<DecodedReply> {
  const client = new OpenAI(createClientOptions(body));
  const response = await client.responses.stream({ model: "m", input: [] }).finalResponse();
  const { output, usage } = response;
  const parts = output.flatMap((item) => (item.type === "message" ? item.content : []));
  const isRefusal = parts.some((part) => part.type === "refusal");
  const stopReason = response.incomplete_details?.reason ?? response.status;
  return {
    text: parts.map((part) => (part.type === "refusal" ? part.refusal : part.text)).join(""),
    calls: output
      .filter((item) => item.type === "function_call")
      .map((call) => [call.call_id, call.name, parseArguments(call.arguments)]),
    opaque: output.filter((item) => item.type !== "message" && item.type !== "function_call"),
    end: parseStopReason(isRefusal ? "refusal" : stopReason),
    usage: [
      usage?.input_tokens ?? 0,
      usage?.input_tokens_details?.cached_tokens ?? 0,
      usage?.output_tokens ?? 0,
    ],
  };
}

const DECODERS = { chat: decodeChat, messages: decodeMessages, responses: decodeResponses };

async function decodeFixture({ api, body }: Fixture): Promise<DecodedReply | { error: string }> {
  try {
    const reply = await DECODERS[api](body);
    // A call in a reply that ended early may be incomplete, and `harness` never runs it.
    const isComplete = reply.end === "finished" || reply.end === "paused";
    return { ...reply, text: reply.text.toWellFormed(), calls: isComplete ? reply.calls : [] };
  } catch (error) {
    return { error: String(error) };
  }
}

const [inputPath] = process.argv.slice(2);
if (inputPath === undefined) {
  throw new Error("usage: node decode_streams.ts FILE");
}
const fixtures: Fixture[] = JSON.parse(readFileSync(inputPath, "utf8"));
console.log(JSON.stringify(await Promise.all(fixtures.map(decodeFixture))));

// Opens sessions through the Agent SDK, and prints the time until each has its first result, and
// the memory of their processes. Arguments: the agent's executable, and the number of sessions.
import { readFileSync, readdirSync } from "node:fs";
import { query } from "@anthropic-ai/claude-agent-sdk";

const [executable, sessionCount] = process.argv.slice(2);
const measurement = Promise.withResolvers();

// The input stays open, so that the process is still running when its memory is read.
async function* streamPrompt() {
  yield { type: "user", message: { role: "user", content: "hello" }, parent_tool_use_id: null };
  await measurement.promise;
}

async function waitForResult(session) {
  for (let next = await session.next(); !next.done; next = await session.next()) {
    if (next.value.type === "result") {
      if (next.value.is_error) throw new Error(JSON.stringify(next.value));
      return;
    }
  }
  throw new Error("the session ended without a result");
}

// An agent's helper process or thread can exit while its entries in /proc are read.
function readUnlessExited(readValue, exitedValue) {
  try {
    return readValue();
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return exitedValue;
    throw error;
  }
}

function readProcessFile(path) {
  return readUnlessExited(() => readFileSync(path, "utf8"), "");
}

function listDescendants(processId) {
  return readUnlessExited(() => readdirSync(`/proc/${processId}/task`), [])
    .flatMap((threadId) => readProcessFile(`/proc/${processId}/task/${threadId}/children`).split(" "))
    .filter(Boolean)
    .flatMap((childId) => [childId, ...listDescendants(childId)]);
}

// The proportional set size counts a page that several processes share once in total.
function readMemoryKib(processId) {
  const summary = readProcessFile(`/proc/${processId}/smaps_rollup`);
  return summary === "" ? 0 : Number(/^Pss: +(\d+)/m.exec(summary)[1]);
}

const startTime = performance.now();
const sessions = Array.from({ length: Number(sessionCount) }, () =>
  query({ prompt: streamPrompt(), options: { pathToClaudeCodeExecutable: executable } }),
);
await Promise.all(sessions.map(waitForResult));
const elapsedMs = performance.now() - startTime;
const processIds = listDescendants(process.pid);
const memoryKib = processIds.map(readMemoryKib).reduce((sum, size) => sum + size);
measurement.resolve();
await Promise.all(sessions.map((session) => Array.fromAsync(session)));
console.log(JSON.stringify({ elapsed_ms: elapsedMs, memory_mib: memoryKib / 1024 }));

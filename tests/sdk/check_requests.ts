// Type-checks request bodies against the parameter types of the official SDKs.
//
// Usage: node check_requests.ts FILE
// FILE is a JSON array of `RecordedRequest`. The exit status is the compiler's.

import { spawnSync } from "node:child_process";
import { mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const PARAMETER_TYPES = {
  chat: 'import("openai").OpenAI.ChatCompletionCreateParamsStreaming',
  messages: 'import("@anthropic-ai/sdk").Anthropic.MessageCreateParamsStreaming',
  responses: 'import("openai").OpenAI.Responses.ResponseCreateParamsStreaming',
};

interface RecordedRequest {
  /** Identifies the request in the compiler's messages. */
  name: string;
  api: keyof typeof PARAMETER_TYPES;
  body: unknown;
}

function checkRequests(requests: RecordedRequest[]): number {
  // The generated modules must be below this package to resolve its dependencies.
  const modulesDirectory = join(import.meta.dirname, "node_modules");
  using directory = mkdtempDisposableSync(join(import.meta.dirname, "generated-"));
  for (const { name, api, body } of requests) {
    // An object literal is also checked for properties that the type does not have.
    const source = `export const body: ${PARAMETER_TYPES[api]} = ${JSON.stringify(body, null, 2)};`;
    writeFileSync(join(directory.path, `${name}.ts`), source);
  }
  const config = { extends: "../tsconfig.json", include: ["*.ts"] };
  writeFileSync(join(directory.path, "tsconfig.json"), JSON.stringify(config));
  const compilerPath = join(modulesDirectory, "typescript", "bin", "tsc");
  const result = spawnSync(process.execPath, [compilerPath], {
    cwd: directory.path,
    stdio: "inherit",
  });
  return result.status ?? 1;
}

const [inputPath] = process.argv.slice(2);
if (inputPath === undefined) {
  throw new Error("usage: node check_requests.ts FILE");
}
process.exitCode = checkRequests(JSON.parse(readFileSync(inputPath, "utf8")));

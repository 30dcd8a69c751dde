/** Speaks the logitcheck wire. Everything is computed in float64; the harness rounds. */

import { createInterface } from "node:readline";
import { alongAxis } from "./axis.js";
import { filter, sample, seeded } from "./sampling.js";
import { crossEntropy, entropy, isLogitError, logSoftmax, logSumExp, softmax } from "./softmax.js";

type WireNumber = number | "NaN" | "Infinity" | "-Infinity";

interface Request {
  id: number;
  op: "softmax" | "log_softmax" | "logsumexp" | "cross_entropy" | "entropy" | "filter" | "sample";
  logits: WireNumber[] | { base64: string };
  temperature?: WireNumber;
  masked?: boolean;
  shape?: number[];
  axis: number;
  target: number | number[];
  top_k?: number;
  top_p?: WireNumber;
  min_p?: WireNumber;
  order?: string[];
  draws: number;
  seed: number;
}

function answer(request: Request): unknown {
  const { op, shape, target, masked, order, top_k: topK, top_p = 1, min_p = 0 } = request;
  const temperature = Number(request.temperature ?? 1);
  const options = { temperature, masked, order, topK, topP: Number(top_p), minP: Number(min_p) };
  // A small Buffer is a window on a shared pool, so its bytes are copied out first.
  const logits = Array.isArray(request.logits)
    ? Float64Array.from(request.logits, Number)
    : new Float64Array(new Uint8Array(Buffer.from(request.logits.base64, "base64")).buffer);
  if (op === "sample") return sample(logits, request.draws, options, seeded(request.seed));

  const operation = (row: Float64Array, index: number) =>
    op === "cross_entropy"
      ? crossEntropy(row, Array.isArray(target) ? target[index] : target, options)
      : { softmax, log_softmax: logSoftmax, logsumexp: logSumExp, entropy, filter }[op](
          row,
          options,
        );
  const result = shape ? alongAxis(logits, shape, request.axis, operation) : operation(logits, 0);

  const spell = (value: number) => (Number.isFinite(value) ? value : String(value)); // not null
  if (typeof result === "number") return spell(result);
  if (Array.isArray(request.logits)) return Array.from(result, spell);
  return { base64: Buffer.from(result.buffer).toString("base64") };
}

const say = (message: object) => process.stdout.write(JSON.stringify(message) + "\n");

say({
  protocol: 1,
  name: "typescript",
  ops: ["softmax", "log_softmax", "logsumexp", "cross_entropy", "entropy", "filter", "sample"],
  dtypes: ["float64", "float32"],
  features: ["temperature", "validation", "masks", "axis", "base64"],
});
// Node exits by itself at the end of input. process.exit() would cut the output short.
createInterface({ input: process.stdin }).on("line", (line) => {
  const request: Request = JSON.parse(line);
  try {
    say({ id: request.id, result: answer(request) });
  } catch (error) {
    if (!isLogitError(error)) throw error;
    say({ id: request.id, error: error.code, message: error.message });
  }
});

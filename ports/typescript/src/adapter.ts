/** Speaks the logitcheck wire. Everything is computed in float64; the harness rounds. */

import { createInterface } from "node:readline";
import { type RowOperation, alongAxis } from "./axis.js";
import { sumOfLosses } from "./losses.js";
import { type WireArray, type WireNumber, readArray, write } from "./numbers.js";
import { filter, sample, seeded } from "./sampling.js";
import { crossEntropy, entropy, isLogitError, logSoftmax, logSumExp, softmax } from "./softmax.js";
import * as training from "./training.js";

const byRow = { softmax, log_softmax: logSoftmax, logsumexp: logSumExp, entropy, filter };

interface Request extends training.TrainingRequest {
  id: number;
  logits: WireArray;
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
  const logits = readArray(request.logits);
  if (op === "sample") return sample(logits, request.draws, options, seeded(request.seed));

  const rows = logits.length / (shape?.at(request.axis) ?? logits.length);
  const basic: RowOperation = (row, index) =>
    op === "cross_entropy"
      ? crossEntropy(row, Array.isArray(target) ? target[index] : target, options)
      : byRow[op as keyof typeof byRow](row, options);
  const operation = training.isFor(request) ? training.operation(request, rows, options) : basic;
  if (!shape)
    return write(
      operation(logits, 0, (array) => array),
      request.logits,
    );
  const result = alongAxis(logits, shape, request.axis, operation);
  const isTotal = request.reduction && !op.endsWith("_backward");
  return write(isTotal ? sumOfLosses(result) : result, request.logits);
}

const say = (message: object) => process.stdout.write(JSON.stringify(message) + "\n");

say({
  protocol: 1,
  name: "typescript",
  ops: [...Object.keys(byRow), "cross_entropy", "sample", ...training.ops],
  dtypes: ["float64", "float32"],
  features: ["temperature", "validation", "masks", "axis", "base64", ...training.features],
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

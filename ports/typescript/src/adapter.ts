/** Speaks the logitcheck wire. Everything is computed in float64; the harness rounds. */

import { type RowOperation, alongAxis } from "./axis.js";
import * as chain from "./chain.js";
import { onEachLine, say } from "./lines.js";
import { sumOfLosses } from "./losses.js";
import { readArray, write } from "./numbers.js";
import { crossEntropy, entropy, isLogitError, logSoftmax, logSumExp, softmax } from "./softmax.js";
import * as training from "./training.js";

const byRow = { softmax, log_softmax: logSoftmax, logsumexp: logSumExp, entropy };

interface Request extends training.TrainingRequest, chain.ChainRequest {
  id: number;
  shape?: number[];
  axis: number;
  target: number | number[];
}

function answer(request: Request): unknown {
  const { op, shape, target, masked } = request;
  const options = { temperature: Number(request.temperature ?? 1), masked };
  const logits = readArray(request.logits);
  if (chain.ops.includes(op)) return chain.answer(request, logits);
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

say({
  protocol: 1,
  name: "typescript",
  ops: [...Object.keys(byRow), "cross_entropy", ...chain.ops, ...training.ops],
  dtypes: ["float64", "float32"],
  features: [
    "temperature",
    "validation",
    "masks",
    "axis",
    "base64",
    "short",
    ...chain.features,
    ...training.features,
  ],
});
// Node exits by itself at the end of input. process.exit() would cut the output short.
onEachLine((line) => {
  const request: Request = JSON.parse(line);
  try {
    say({ id: request.id, result: answer(request) });
  } catch (error) {
    if (!isLogitError(error)) throw error;
    say({ id: request.id, error: error.code, message: error.message });
  }
});

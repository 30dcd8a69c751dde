/** The adapter's part for losses and gradients. A port of the softmax alone needs none of it. */

import type { RowOperation } from "./axis.js";
import * as gradients from "./gradients.js";
import { type LossOptions, loss, meanOver } from "./losses.js";
import { type WireArray, type WireNumber, readArray } from "./numbers.js";
import type { Options } from "./softmax.js";

export interface TrainingRequest {
  op: string;
  target?: number | number[];
  probabilities?: WireArray;
  upstream?: WireArray | number;
  ignore_index?: number;
  weight?: WireArray;
  label_smoothing?: WireNumber;
  reduction?: "mean" | "sum";
  z_loss?: WireNumber;
  softcap?: WireNumber;
}

const soft = ["soft_cross_entropy", "kl_divergence"];
const differentiable = ["softmax", "log_softmax", "logsumexp", "cross_entropy", "entropy", ...soft];
export const ops = [...soft, ...differentiable.map((op) => `${op}_backward`)];
export const features = "ignore_index weight label_smoothing reduction z_loss softcap".split(" ");

export function isFor(request: TrainingRequest): boolean {
  return ops.includes(request.op) || features.some((feature) => feature in request);
}

export function operation(request: TrainingRequest, rows: number, shared: Options): RowOperation {
  const { op, reduction, label_smoothing = 0, z_loss = 0, softcap = 0 } = request;
  const [targets, probabilities, upstream, weight] = (
    ["target", "probabilities", "upstream", "weight"] as const
  ).map((key) => readArray(request[key] ?? []));
  const options: LossOptions = {
    ...shared,
    ignoreIndex: request.ignore_index,
    weight: request.weight && weight,
    labelSmoothing: Number(label_smoothing),
    zLoss: Number(z_loss),
    softcap: Number(softcap),
  };
  if (reduction === "mean") options.divisors = meanOver(targets.length ? targets : rows, options);

  return (z, index, rowOf) => {
    const pull = upstream[reduction ? 0 : index];
    switch (op) {
      case "softmax_backward":
        return gradients.softmaxBackward(z, rowOf(upstream), options);
      case "log_softmax_backward":
        return gradients.logSoftmaxBackward(z, rowOf(upstream), options);
      case "logsumexp_backward":
        return gradients.logSumExpBackward(z, pull, options);
      case "entropy_backward":
        return gradients.entropyBackward(z, pull, options);
    }
    const row = loss(z, targets[index] ?? rowOf(probabilities), options);
    if (op.endsWith("_backward")) return row.backward(pull);
    return op === "kl_divergence" ? row.klDivergence() : row.crossEntropy();
  };
}

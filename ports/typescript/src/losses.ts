/** The losses with their settings, and their gradients. A target is a label of 1 on one class. */

import { back } from "./gradients.js";
import { type Logits, type Options, logSoftmax, logSumExp, logitError } from "./softmax.js";
import { softmax, sum } from "./softmax.js";

export interface LossOptions extends Options {
  ignoreIndex?: number;
  weight?: Logits;
  labelSmoothing?: number;
  zLoss?: number;
  /** 0 is off. */
  softcap?: number;
  /** For a mean, from `meanOver`. The rows' losses then add up to it. */
  divisors?: { loss: number; zLoss: number };
}

/** CE-6. Soft labels have no targets, so give the number of rows. */
export function meanOver(targets: Logits | number, { ignoreIndex, weight }: LossOptions = {}) {
  if (typeof targets === "number") return { loss: targets, zLoss: targets };
  const kept = Float64Array.from(targets).filter((target) => target !== ignoreIndex);
  return { loss: sum(kept.map((target) => weight?.[target] ?? 1)), zLoss: kept.length };
}

/** Of terms that may be +Infinity, which Kahan's sum would make NaN of. */
export function sumOfLosses(terms: Float64Array): number {
  return terms.includes(Infinity) ? Infinity : sum(terms);
}

const isSize = (value: number) => value >= 0 && value < Infinity;

function labelsOf(target: number | Logits, n: number, options: LossOptions): Float64Array {
  const { weight, labelSmoothing: smoothing = 0, zLoss = 0, softcap = 0 } = options;
  const isHard = typeof target === "number";
  const labels = isHard
    ? new Float64Array(n).map((_, i) => Number(i === target))
    : Float64Array.from(target);
  const isValid = isHard
    ? labels.includes(1) || target === options.ignoreIndex
    : labels.length === n && labels.every((q) => q >= 0 && q <= 1);
  if (!isValid) throw logitError("invalid_target", "a target or a probability is out of range");
  const areSizes = [smoothing, 1 - smoothing, zLoss, softcap, ...(weight ?? [])].every(isSize);
  if (!areSizes || (weight && weight.length !== n)) {
    throw logitError("invalid_loss", "a setting of the loss is out of range");
  }
  // CE-4, CE-5
  return labels.map((q, i) => (q * (1 - smoothing) + smoothing / n) * (weight?.[i] ?? 1));
}

/** One row's loss, against a target or against a probability for each class. */
export function loss(logits: Logits, target: number | Logits, options: LossOptions = {}) {
  const { zLoss = 0, softcap: cap = 0, divisors = { loss: 1, zLoss: 1 } } = options;
  // CE-8: a mask stays a mask, and an invalid logit stays invalid.
  const capped = Float64Array.from(logits, (z) =>
    cap > 0 && isSize(cap) && Number.isFinite(z) ? cap * Math.tanh(z / cap) : z,
  );
  const logs = logSoftmax(capped, options);
  const labels = labelsOf(target, logs.length, options);
  const isIgnored = target === options.ignoreIndex; // CE-3
  const level = zLoss > 0 ? logSumExp(capped, options) : 0;
  // SCE-2: a label of 0 adds nothing, although its term may be infinite.
  const labelled = (term: (i: number) => number) =>
    sumOfLosses(labels.map((label, i) => (label > 0 ? label * term(i) : 0))) / divisors.loss;

  return {
    /** CE-1, CE-7 and SCE-1 */
    crossEntropy: () =>
      isIgnored ? 0 : labelled((i) => -logs[i]) + (level * level * zLoss) / divisors.zLoss,
    /** KL-1 */
    klDivergence: () => labelled((i) => Math.log(labels[i]) - logs[i]),
    /** GRAD-4, GRAD-6 and GRAD-7 */
    backward(upstream: number): Float64Array {
      if (isIgnored) return new Float64Array(logs.length);
      const p = softmax(capped, options);
      const mass = sum(labels);
      const rate = (2 * zLoss * level) / divisors.zLoss;
      return back(capped, options, (i) => {
        const slope = cap > 0 ? 1 - (capped[i] / cap) ** 2 : 1;
        return ((p[i] * mass - labels[i]) / divisors.loss + p[i] * rate) * slope * upstream;
      });
    },
  };
}

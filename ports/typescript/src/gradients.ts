/** Gradients with respect to the logits. `upstream` is the one with respect to the result. */

import { type Logits, type Options, entropy, logSoftmax, softmax, sum } from "./softmax.js";

/** GRAD-8: from the gradient with respect to z/T. */
export function back(logits: Logits, options: Options, pulled: (i: number) => number) {
  const { temperature = 1 } = options;
  return Float64Array.from(logits, (z, i) => (z === -Infinity ? 0 : pulled(i) / temperature));
}

/** GRAD-1 */
export function softmaxBackward(logits: Logits, upstream: Logits, options: Options = {}) {
  const p = softmax(logits, options);
  const mean = sum(p.map((share, i) => share * upstream[i]));
  return back(logits, options, (i) => p[i] * (upstream[i] - mean));
}

/** GRAD-2 */
export function logSoftmaxBackward(logits: Logits, upstream: Logits, options: Options = {}) {
  const p = softmax(logits, options);
  const total = sum(Float64Array.from(upstream));
  return back(logits, options, (i) => upstream[i] - p[i] * total);
}

/** GRAD-3 */
export function logSumExpBackward(logits: Logits, upstream: number, options: Options = {}) {
  const p = softmax(logits, options);
  return back(logits, options, (i) => p[i] * upstream);
}

/** GRAD-5. A probability of 0 may have a log of -Infinity. */
export function entropyBackward(logits: Logits, upstream: number, options: Options = {}) {
  const p = softmax(logits, options);
  const logs = logSoftmax(logits, options);
  const nats = entropy(logits, options);
  return back(logits, options, (i) => (p[i] > 0 ? p[i] * (-logs[i] - nats) * upstream : 0));
}

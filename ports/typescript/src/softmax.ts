/** Softmax and what is built on it, at the spec's `strict` grade. */

export type Logits = ArrayLike<number> & Iterable<number>;

export interface Options {
  /** Finite and above 0. The default is 1. */
  temperature?: number;
  /** Whether -Infinity is a removed candidate. Otherwise it is an error. */
  masked?: boolean;
}

export interface Candidate {
  label: string;
  logit: number;
  probability: number;
}

/** The spec's error codes, in the order in which they win (ERR-7). */
export const errorCodes = [
  "empty_logits",
  "invalid_temperature",
  "non_finite_logit",
  "all_masked",
  "invalid_target",
  "invalid_filter",
  "invalid_loss",
] as const;

export type LogitError = Error & { code: (typeof errorCodes)[number] };

/** A TypeError for a non-finite logit, and a RangeError for the rest. */
export function logitError(code: LogitError["code"], message: string): LogitError {
  const error = code === "non_finite_logit" ? new TypeError(message) : new RangeError(message);
  return Object.assign(error, { code });
}

export function isLogitError(error: unknown): error is LogitError {
  return error instanceof Error && errorCodes.includes((error as LogitError).code);
}

/** Validates, and gives the index of a largest logit. Math.max(...z) would overflow the stack. */
function findTop(logits: Logits, { temperature = 1, masked = false }: Options): number {
  if (logits.length === 0) throw logitError("empty_logits", "there are no logits");
  if (!(Number.isFinite(temperature) && temperature > 0)) {
    throw logitError("invalid_temperature", "the temperature must be finite and above 0");
  }
  let top = 0;
  for (let i = 0; i < logits.length; i++) {
    if (!Number.isFinite(logits[i]) && !(masked && logits[i] === -Infinity)) {
      throw logitError("non_finite_logit", `logit ${i} is ${logits[i]}`);
    }
    if (logits[i] > logits[top]) top = i;
  }
  return top;
}

/** Kahan's sum (ALG-7), for finite terms. */
export function sum(terms: Float64Array, skip = -1): number {
  let total = 0;
  let excess = 0;
  for (let i = 0; i < terms.length; i++) {
    if (i === skip) continue;
    const term = terms[i] - excess;
    const next = total + term;
    excess = next - total - term;
    total = next;
  }
  return total;
}

/** The steps that every operation shares. `rest` is the total without the top weight of 1. */
export function weigh(logits: Logits, options: Options = {}) {
  const top = findTop(logits, options);
  const peak = logits[top];
  if (peak === -Infinity) throw logitError("all_masked", "every logit is masked");
  const { temperature = 1 } = options;
  // ALG-8: z - m can overflow where (z - m)/T does not, and halving first avoids that.
  const scale = temperature > 1 ? 0.5 : 1;
  const gaps = new Float64Array(logits.length);
  const weights = new Float64Array(logits.length);
  for (let i = 0; i < logits.length; i++) {
    gaps[i] = (logits[i] * scale - peak * scale) / (temperature * scale);
    weights[i] = Math.exp(gaps[i]);
  }
  const rest = sum(weights, top);
  return { peak, gaps, weights, total: 1 + rest, logTotal: Math.log1p(rest) };
}

/** SM-1 */
export function softmax(logits: Logits, options: Options = {}): Float64Array {
  const { weights, total } = weigh(logits, options);
  for (let i = 0; i < weights.length; i++) weights[i] /= total;
  return weights;
}

/** LSM-1 */
export function logSoftmax(logits: Logits, options: Options = {}): Float64Array {
  const { gaps, logTotal } = weigh(logits, options);
  for (let i = 0; i < gaps.length; i++) gaps[i] -= logTotal;
  return gaps;
}

/** LSE-1, MASK-2 */
export function logSumExp(logits: Logits, options: Options = {}): number {
  if (logits[findTop(logits, options)] === -Infinity) return -Infinity;
  const { peak, logTotal } = weigh(logits, options);
  return peak / (options.temperature ?? 1) + logTotal;
}

/** CE-1 */
export function crossEntropy(logits: Logits, target: number, options: Options = {}): number {
  const { gaps, logTotal } = weigh(logits, options);
  if (!(Number.isInteger(target) && target >= 0 && target < gaps.length)) {
    throw logitError("invalid_target", `the target must be from 0 to ${gaps.length - 1}`);
  }
  return logTotal - gaps[target];
}

/** ENT-1, in nats. A weight of 0 may have a gap of -Infinity, so it is left out (ENT-2). */
export function entropy(logits: Logits, options: Options = {}): number {
  const { gaps, weights, total, logTotal } = weigh(logits, options);
  for (let i = 0; i < gaps.length; i++) if (weights[i] > 0) weights[i] *= gaps[i];
  return logTotal - sum(weights) / total;
}

/** One row for each logit, labelled from "Candidate 1". */
export function candidates(logits: Logits, options: Options = {}): Candidate[] {
  return Array.from(softmax(logits, options), (probability, i) => ({
    label: `Candidate ${i + 1}`,
    logit: logits[i],
    probability,
  }));
}

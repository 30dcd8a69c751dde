/** Top-k, top-p, min-p and the sampler. */

import { type PenaltyOptions, adjusted, adjustments } from "./penalties.js";
import { type Logits, type Options, logitError, softmax, weigh } from "./softmax.js";

const steps: readonly string[] = ["temperature", "top_k", "top_p", "min_p"];

export interface FilterOptions extends Options, PenaltyOptions {
  topK?: number;
  topP?: number;
  minP?: number;
  order?: readonly string[];
}

/** FIL-5, ADJ-5 */
function isOrder(order: readonly string[]): boolean {
  const firstCut = Math.min(...steps.slice(1).map((step) => order.indexOf(step)));
  const isInPlace = (step: string, at: number) =>
    order.indexOf(step) === at &&
    (steps.includes(step) || (adjustments.includes(step) && at < firstCut));
  return steps.every((step) => order.includes(step)) && order.every(isInPlace);
}

/** FIL-1: the probabilities after filtering, and 0 for what was removed. T = 0 is greedy. */
export function filter(raw: Logits, options: FilterOptions = {}): Float64Array {
  const { topK = 0, topP = 1, minP = 0, order = steps } = options;
  const isGreedy = options.temperature === 0;
  const temperature = isGreedy ? 1 : (options.temperature ?? 1);
  weigh(raw, { ...options, temperature }); // the row's own errors come first
  const inRange = Number.isInteger(topK) && topK >= 0 && topP > 0 && topP <= 1;
  if (!(inRange && minP >= 0 && minP <= 1 && isOrder(order))) {
    throw logitError("invalid_filter", "topK, topP, minP or order is out of range");
  }
  const logits = adjusted(raw, options, order, temperature);

  // Every step keeps a prefix of the ranking.
  const ranking = [...logits.keys()].filter((i) => logits[i] > -Infinity);
  ranking.sort((i, j) => logits[j] - logits[i]);
  let left = ranking.slice(0, isGreedy ? 1 : undefined).map((i) => logits[i]); // GRE-1
  let seen = 1; // FIL-5: the temperature that a step sees
  for (const step of order) {
    if (step === "temperature") seen = temperature;
    if (step === "top_k" && topK > 0) left = left.slice(0, topK);
    if (step === "top_p" && topP < 1) {
      let mass = 0;
      const last = softmax(left, { temperature: seen }).findIndex((p) => (mass += p) >= topP);
      if (last >= 0) left = left.slice(0, last + 1);
    }
    if (step === "min_p") {
      const { weights } = weigh(left, { temperature: seen });
      left = left.filter((_, i) => weights[i] >= minP);
    }
  }
  const result = new Float64Array(logits.length);
  softmax(left, { temperature }).forEach((p, rank) => (result[ranking[rank]] = p));
  return result;
}

/** SAM-1 to SAM-3. `random` gives uniform numbers from 0 up to, but not including, 1. */
export function sample(
  logits: Logits,
  draws: number,
  options: FilterOptions = {},
  random: () => number = Math.random,
): number[] {
  let total = 0;
  const cumulative = filter(logits, options).map((p) => (total += p));
  return new Array<number>(draws).fill(0).map(() => {
    // The first index whose mass passes the variate. A removed candidate adds none, so is not it.
    const variate = random() * total;
    let low = 0;
    let high = cumulative.length - 1;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (cumulative[middle] > variate) high = middle;
      else low = middle + 1;
    }
    return low;
  });
}

/** A repeatable stream for `sample`: a 32-bit counter through MurmurHash3's finaliser. */
export function seeded(seed: number): () => number {
  let counter = seed;
  return () => {
    let bits = (counter = (counter + 0x9e3779b9) >>> 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}

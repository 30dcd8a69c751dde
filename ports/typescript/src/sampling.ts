/** Top-k, top-p, min-p and the sampler. */

import { type Logits, type Options, logitError, softmax, weigh } from "./softmax.js";

const steps: readonly string[] = ["temperature", "top_k", "top_p", "min_p"];

export interface FilterOptions extends Options {
  topK?: number;
  topP?: number;
  minP?: number;
  order?: readonly string[];
}

/** FIL-1: the probabilities after filtering, and 0 for what was removed. */
export function filter(logits: Logits, options: FilterOptions = {}): Float64Array {
  const { temperature = 1, topK = 0, topP = 1, minP = 0, order = steps } = options;
  weigh(logits, options); // the row's own errors come first
  const inRange = Number.isInteger(topK) && topK >= 0 && topP > 0 && topP <= 1;
  const isOrder = order.length === steps.length && steps.every((step) => order.includes(step));
  if (!(inRange && minP >= 0 && minP <= 1 && isOrder)) {
    throw logitError("invalid_filter", "topK, topP, minP or order is out of range");
  }

  // Every step keeps a prefix of the ranking.
  const ranking = Array.from(logits, (_, i) => i).filter((i) => logits[i] > -Infinity);
  ranking.sort((i, j) => logits[j] - logits[i]);
  let left = ranking.map((i) => logits[i]);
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

/** SAM-1, SAM-2. `random` gives uniform numbers from 0 up to, but not including, 1. */
export function sample(
  logits: Logits,
  draws: number,
  options: FilterOptions = {},
  random: () => number = Math.random,
): number[] {
  let total = 0;
  const cumulative = filter(logits, options).map((p) => (total += p));
  return Array.from({ length: draws }, () => {
    // The first index whose mass passes the variate. A removed candidate adds none, so is not it.
    const variate = random() * total;
    let [low, high] = [0, cumulative.length - 1];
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

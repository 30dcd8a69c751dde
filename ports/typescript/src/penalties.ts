/** The bias and the penalties, which change the logits before any is removed. */

import { type Logits, logitError } from "./softmax.js";

export const adjustments: readonly string[] = [
  "logit_bias",
  "repetition_penalty",
  "presence_penalty",
  "frequency_penalty",
];

export interface PenaltyOptions {
  logitBias?: ReadonlyMap<number, number>;
  repetitionPenalty?: number;
  presencePenalty?: number;
  frequencyPenalty?: number;
  history?: readonly number[];
  /** How many of the last in the history count. The default is all. */
  penaltyWindow?: number;
}

/** ADJ-1 to ADJ-5: a new row. */
export function adjusted(
  logits: Logits,
  options: PenaltyOptions,
  order: readonly string[],
  temperature: number,
): Float64Array {
  const {
    logitBias = new Map<number, number>(),
    history = [],
    penaltyWindow = history.length,
  } = options;
  const { repetitionPenalty: r = 1, presencePenalty = 0, frequencyPenalty = 0 } = options;
  const isIndex = (i: number) => Number.isInteger(i) && i >= 0 && i < logits.length;
  const areNumbers = [r, presencePenalty, frequencyPenalty].every(Number.isFinite) && r > 0;
  const isBias = [...logitBias].every(([i, bias]) => isIndex(i) && bias < Infinity);
  if (!(areNumbers && isBias && history.every(isIndex) && penaltyWindow >= 0)) {
    throw logitError(
      "invalid_filter",
      "a bias, a penalty, the history or its window is out of range",
    );
  }

  const z = new Float64Array(logits);
  const counts = new Map<number, number>();
  for (const i of history.slice(Math.max(history.length - penaltyWindow, 0))) {
    counts.set(i, (counts.get(i) ?? 0) + 1);
  }
  let unit = 1; // what is added after the temperature is not divided by it
  for (const step of [...adjustments.filter((step) => !order.includes(step)), ...order]) {
    if (step === "temperature") unit = temperature;
    if (step === "logit_bias") logitBias.forEach((bias, i) => (z[i] += bias * unit));
    for (const [i, count] of counts) {
      if (step === "repetition_penalty") z[i] = z[i] > 0 ? z[i] / r : z[i] * r;
      if (step === "presence_penalty") z[i] -= presencePenalty * unit;
      if (step === "frequency_penalty") z[i] -= frequencyPenalty * count * unit;
    }
  }
  if (!Number.isFinite(z.reduce((peak, each) => Math.max(peak, each)))) {
    throw logitError("invalid_filter", "the bias and the penalties leave no finite largest logit");
  }
  return z;
}

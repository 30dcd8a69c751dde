/** The adapter's part for the filter and the sampler. */

import { type WireArray, type WireNumber, write } from "./numbers.js";
import { adjustments } from "./penalties.js";
import { type FilterOptions, filter, sample, seeded } from "./sampling.js";

interface RowSettings {
  temperature?: WireNumber;
  top_k?: number;
  top_p?: WireNumber;
  min_p?: WireNumber;
  logit_bias?: Record<string, WireNumber>;
  repetition_penalty?: WireNumber;
  presence_penalty?: WireNumber;
  frequency_penalty?: WireNumber;
  history?: number[];
  penalty_window?: number;
}

export interface ChainRequest extends RowSettings {
  op: string;
  logits: WireArray;
  masked?: boolean;
  order?: string[];
  per_row?: RowSettings[];
  uniforms?: number[];
  draws: number;
  seed: number;
}

export const ops = ["filter", "sample"];
export const features = [...adjustments, "penalty_window", "greedy", "per_row", "uniforms"];

function optionsOf(row: ChainRequest): FilterOptions {
  const bias = Object.entries(row.logit_bias ?? {});
  return {
    temperature: Number(row.temperature ?? 1),
    masked: row.masked,
    order: row.order,
    topK: row.top_k,
    topP: Number(row.top_p ?? 1),
    minP: Number(row.min_p ?? 0),
    logitBias: new Map(bias.map(([index, value]) => [Number(index), Number(value)])),
    repetitionPenalty: Number(row.repetition_penalty ?? 1),
    presencePenalty: Number(row.presence_penalty ?? 0),
    frequencyPenalty: Number(row.frequency_penalty ?? 0),
    history: row.history,
    penaltyWindow: row.penalty_window,
  };
}

export function answer(request: ChainRequest, logits: Float64Array): unknown {
  const { per_row = [{}], uniforms } = request;
  const n = logits.length / per_row.length;
  const rows = per_row.map((own, at) => ({
    z: logits.subarray(at * n, (at + 1) * n),
    options: optionsOf({ ...request, ...own }),
  }));
  if (request.op === "sample") {
    let next = 0;
    const random = uniforms ? () => uniforms[next++] : seeded(request.seed);
    const drawn = rows.map(({ z, options }) => sample(z, request.draws, options, random));
    return drawn.reduce((all, more) => all.concat(more)); // flat() is slow
  }
  const result = new Float64Array(logits.length);
  rows.forEach(({ z, options }, at) => result.set(filter(z, options), at * n));
  return write(result, request.logits);
}

/** AXIS-1, AXIS-2: an operation on each row of a flat, row-major array. */

import { type LogitError, errorCodes, isLogitError, logitError } from "./softmax.js";

/** `rowOf` gives the same row of another array of the logits' shape. */
export type RowOperation = (
  row: Float64Array,
  index: number,
  rowOf: (array: Float64Array) => Float64Array,
) => number | Float64Array;

export function alongAxis(
  logits: Float64Array,
  shape: readonly number[],
  axis: number,
  operation: RowOperation,
): Float64Array {
  const length = shape.at(axis);
  if (length === undefined || shape.reduce((a, b) => a * b, 1) !== logits.length) {
    throw new RangeError("the shape and the axis do not fit the logits");
  }
  if (logits.length === 0) throw logitError("empty_logits", "there are no logits");
  const stride = shape.slice(axis).reduce((a, b) => a * b) / length;
  const rows = logits.length / length;
  const rank = (error: LogitError) => errorCodes.indexOf(error.code);
  const result = new Float64Array(logits.length);
  let size = logits.length;
  let first: LogitError | undefined;
  for (let index = 0; index < rows; index++) {
    const start = Math.floor(index / stride) * stride * length + (index % stride);
    const rowOf = (array: Float64Array) =>
      stride === 1
        ? array.slice(start, start + length)
        : new Float64Array(length).map((_, i) => array[start + i * stride]);
    try {
      const answer = operation(rowOf(logits), index, rowOf);
      if (typeof answer === "number") [result[index], size] = [answer, rows];
      else for (let i = 0; i < length; i++) result[start + i * stride] = answer[i];
    } catch (error) {
      if (!isLogitError(error)) throw error;
      if (!first || rank(error) < rank(first)) first = error;
    }
  }
  if (first) throw first;
  return result.slice(0, size);
}

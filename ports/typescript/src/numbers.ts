/** Numbers as the wire holds them: non-finite ones as strings, and long arrays encoded. */

export type WireNumber = number | "NaN" | "Infinity" | "-Infinity";
type Short = { length: number; fill: WireNumber; set: [number, number, number, WireNumber][] };
export type WireArray = WireNumber[] | Short | { base64: string };

/** A bare number is an array of one. */
export function readArray(array: WireArray | number): Float64Array {
  if (typeof array === "number") return Float64Array.of(array);
  if (Array.isArray(array)) return Float64Array.from(array, Number);
  if ("set" in array) {
    const values = new Float64Array(array.length).fill(Number(array.fill)); // VEC-3
    for (const [start, stop, step, value] of array.set) {
      for (let i = start, each = Number(value); i < stop; i += step) values[i] = each;
    }
    return values;
  }
  // A small Buffer is a window on a shared pool, so its bytes are copied out first.
  return new Float64Array(new Uint8Array(Buffer.from(array.base64, "base64")).buffer);
}

export function write(result: number | Float64Array, like: WireArray): unknown {
  const spell = (value: number) => (Number.isFinite(value) ? value : String(value)); // not null
  if (typeof result === "number") return spell(result);
  if (Array.isArray(like)) return Array.from(result, spell);
  return { base64: Buffer.from(result.buffer).toString("base64") };
}

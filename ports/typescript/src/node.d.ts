// The little of Node that the adapter and the example use, so that building needs no packages.

declare const console: { log(text: string): void };
declare const process: {
  stdin: { on(event: "data" | "end", listener: (chunk: Uint8Array) => void): void };
  stdout: { write(text: string, encoding?: "latin1"): void };
};
declare const Buffer: {
  from(text: string, encoding: "base64"): Uint8Array;
  from(bytes: ArrayBufferLike): { toString(encoding: "base64"): string };
  concat(pieces: Uint8Array[]): { toString(encoding: "latin1"): string };
};

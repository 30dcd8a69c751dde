// The little of Node that the adapter and the example use, so that building needs no packages.

declare const console: { log(text: string): void };
declare const process: { stdin: unknown; stdout: { write(text: string): void } };
declare const Buffer: {
  from(text: string, encoding: "base64"): Uint8Array;
  from(bytes: ArrayBufferLike): { toString(encoding: "base64"): string };
};
declare module "node:readline" {
  export function createInterface(options: { input: unknown }): {
    on(event: "line", listener: (line: string) => void): void;
  };
}

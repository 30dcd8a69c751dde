/** JSON Lines on stdin and stdout. On lines of megabytes, readline and JSON.stringify are slow. */

export function onEachLine(listener: (line: string) => void): void {
  let pieces: Uint8Array[] = [];
  const emit = () => {
    const line = Buffer.concat(pieces).toString("latin1");
    pieces = [];
    if (line) listener(line);
  };
  process.stdin.on("end", emit);
  process.stdin.on("data", (chunk) => {
    for (let end; (end = chunk.indexOf(10)) >= 0; chunk = chunk.subarray(end + 1)) {
      pieces.push(chunk.subarray(0, end));
      emit();
    }
    pieces.push(chunk);
  });
}

export function say(message: Record<string, unknown>): void {
  const base64 = (message.result as { base64?: string } | undefined)?.base64;
  if (base64 === undefined) process.stdout.write(JSON.stringify(message) + "\n");
  else process.stdout.write(`{"id":${message.id},"result":{"base64":"${base64}"}}\n`, "latin1");
}

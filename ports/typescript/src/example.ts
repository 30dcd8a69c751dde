import { candidates, logSumExp } from "./softmax.js";

const logits = [2.4, 1.1, 0.2];

for (const temperature of [0.5, 1, 2]) {
  console.log(`T = ${temperature}, logsumexp ${logSumExp(logits, { temperature }).toFixed(4)}`);
  for (const { label, logit, probability } of candidates(logits, { temperature })) {
    console.log(`  ${label}  logit ${logit}  probability ${probability.toFixed(4)}`);
  }
}

// Prints two of the spec's worked examples.
#include <cstdio>

#include "softmax.hpp"

static void show(const logitcheck::Row& logits) {
  const logitcheck::Row probabilities = logitcheck::softmax(logits);
  for (std::size_t i = 0; i < logits.size(); ++i) {
    std::printf("logit %.1f  probability %.3f\n", logits[i], probabilities[i]);
  }
}

int main() {
  const logitcheck::Row logits{2.0, 1.0, 0.1};
  show(logits);
  for (const int target : {0, 2}) {
    std::printf("loss for class %d: %.3f\n", target, logitcheck::cross_entropy(logits, target));
  }
  show({1000, 1001});
}

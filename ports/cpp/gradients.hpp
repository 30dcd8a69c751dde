// Gradients with respect to the logits. `upstream` is the one with respect to the forward result.
#pragma once

#include "softmax.hpp"

namespace logitcheck {

namespace detail {

// The sum of term(i). Kahan's would make NaN of an infinite one, so those are added apart.
template <class Term>
double sum_of(std::size_t count, Term term) {
  Sum finite;
  double infinite = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const double value = term(i);
    if (std::isfinite(value)) {
      finite.add(value);
    } else {
      infinite += value;
    }
  }
  return finite.total + infinite;
}

// GRAD-8: from pulled(i), the gradient with respect to z/T.
template <class Pulled>
Row back(const Row& logits, Options options, Pulled pulled) {
  Row gradient(logits.size());
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (std::isfinite(logits[i])) gradient[i] = pulled(i) / options.temperature;
  }
  return gradient;
}

}  // namespace detail

// GRAD-1
inline Row softmax_backward(const Row& logits, const Row& upstream, Options options = {}) {
  const Row p = softmax(logits, options);
  const double mean = detail::sum_of(p.size(), [&](auto i) { return p[i] * upstream.at(i); });
  return detail::back(logits, options, [&](auto i) { return p[i] * (upstream[i] - mean); });
}

// GRAD-2
inline Row log_softmax_backward(const Row& logits, const Row& upstream, Options options = {}) {
  const Row p = softmax(logits, options);
  const double total = detail::sum_of(p.size(), [&](auto i) { return upstream.at(i); });
  return detail::back(logits, options, [&](auto i) { return upstream[i] - p[i] * total; });
}

// GRAD-3
inline Row logsumexp_backward(const Row& logits, double upstream, Options options = {}) {
  const Row p = softmax(logits, options);
  return detail::back(logits, options, [&](auto i) { return p[i] * upstream; });
}

// GRAD-5. A probability of 0 may have a log of -infinity.
inline Row entropy_backward(const Row& logits, double upstream, Options options = {}) {
  const Row p = softmax(logits, options), logs = log_softmax(logits, options);
  const double nats = entropy(logits, options);
  return detail::back(logits, options,
                      [&](auto i) { return p[i] > 0 ? p[i] * (-logs[i] - nats) * upstream : 0; });
}

}  // namespace logitcheck

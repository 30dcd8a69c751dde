// Softmax and what is built on it, at the spec's strict grade. Do not compile with -ffast-math.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

namespace logitcheck {

using Row = std::vector<double>;

// In the order in which they win (ERR-7).
enum class Code {
  empty_logits,
  invalid_temperature,
  non_finite_logit,
  all_masked,
  invalid_target,
  invalid_filter,
  invalid_loss
};

// Invalid input. what() is the spec's name for the code.
struct Error : std::invalid_argument {
  explicit Error(Code code) : std::invalid_argument(names[static_cast<int>(code)]), code(code) {}
  Code code;

 private:
  static constexpr const char* names[] = {"empty_logits", "invalid_temperature", "non_finite_logit",
                                          "all_masked",   "invalid_target",      "invalid_filter",
                                          "invalid_loss"};
};

struct Options {
  double temperature = 1;
  bool masked = false;  // whether -infinity is a removed candidate, and not an error
};

namespace detail {

// Kahan's sum (ALG-7), for finite terms.
struct Sum {
  double total = 0, excess = 0;
  void add(double term) {
    term -= excess;
    const double next = total + term;
    excess = next - total - term;
    total = next;
  }
};

// Validates, and gives the index of a largest logit.
inline std::size_t find_top(const Row& logits, Options options) {
  if (logits.empty()) throw Error(Code::empty_logits);
  if (!(std::isfinite(options.temperature) && options.temperature > 0)) {
    throw Error(Code::invalid_temperature);
  }
  for (const double z : logits) {
    if (!std::isfinite(z) && !(options.masked && z < 0)) throw Error(Code::non_finite_logit);
  }
  return std::max_element(logits.begin(), logits.end()) - logits.begin();
}

// The steps that every operation shares.
struct Weighed {
  Row gaps, weights;
  double peak, total, log_total;

  Weighed(const Row& logits, Options options) : gaps(logits.size()), weights(logits.size()) {
    const std::size_t top = find_top(logits, options);
    peak = logits[top];
    if (std::isinf(peak)) throw Error(Code::all_masked);
    // ALG-8: z - m can overflow where (z - m)/T does not, and halving first avoids that.
    const double scale = options.temperature > 1 ? 2 : 1;
    Sum rest;  // without the top weight, which would round a small rest away (ALG-6)
    for (std::size_t i = 0; i < logits.size(); ++i) {
      gaps[i] = (logits[i] / scale - peak / scale) / (options.temperature / scale);
      weights[i] = gaps[i] < -746 ? 0 : std::exp(gaps[i]);  // exp is slow to underflow
      if (i != top) rest.add(weights[i]);
    }
    total = 1 + rest.total;
    log_total = std::log1p(rest.total);
  }
};

}  // namespace detail

// SM-1
inline Row softmax(const Row& logits, Options options = {}) {
  detail::Weighed row(logits, options);
  for (double& weight : row.weights) weight /= row.total;
  return std::move(row.weights);
}

// LSM-1
inline Row log_softmax(const Row& logits, Options options = {}) {
  detail::Weighed row(logits, options);
  for (double& gap : row.gaps) gap -= row.log_total;
  return std::move(row.gaps);
}

// LSE-1, MASK-2
inline double logsumexp(const Row& logits, Options options = {}) {
  const double peak = logits[detail::find_top(logits, options)];
  if (std::isinf(peak)) return peak;
  return peak / options.temperature + detail::Weighed(logits, options).log_total;
}

// CE-1. The target counts from 0.
inline double cross_entropy(const Row& logits, std::int64_t target, Options options = {}) {
  const detail::Weighed row(logits, options);
  if (target < 0 || target >= static_cast<std::int64_t>(logits.size())) {
    throw Error(Code::invalid_target);
  }
  return row.log_total - row.gaps[target];
}

// ENT-1, in nats.
inline double entropy(const Row& logits, Options options = {}) {
  const detail::Weighed row(logits, options);
  detail::Sum weighted;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (row.weights[i] > 0) weighted.add(row.weights[i] * row.gaps[i]);  // ENT-2
  }
  return row.log_total - weighted.total / row.total;
}

}  // namespace logitcheck

// The bias, the penalties, top-k, top-p, min-p and the sampler.
#pragma once

#include <map>
#include <numeric>
#include <optional>
#include <random>
#include <string>

#include "softmax.hpp"

namespace logitcheck {

struct Filters {
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  std::vector<std::string> order = {"temperature", "top_k", "top_p", "min_p"};
  std::map<std::int64_t, double> logit_bias = {};
  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::vector<std::int64_t> history = {};
  std::optional<std::int64_t> penalty_window = {};  // with none, the whole history counts
};

namespace detail {

// ADJ-5: the order with the adjustments that it leaves out put first. Validates it.
inline std::vector<std::string> whole_order(const std::vector<std::string>& order) {
  const std::vector<std::string> all = {"logit_bias",
                                        "repetition_penalty",
                                        "presence_penalty",
                                        "frequency_penalty",
                                        "temperature",
                                        "top_k",
                                        "top_p",
                                        "min_p"};
  std::vector<std::string> whole;
  std::copy_if(all.begin(), all.begin() + 4, std::back_inserter(whole), [&](const auto& step) {
    return std::find(order.begin(), order.end(), step) == order.end();
  });
  whole.insert(whole.end(), order.begin(), order.end());
  const auto first_cut = std::find_first_of(whole.begin(), whole.end(), all.begin() + 5, all.end());
  if (!std::is_permutation(whole.begin(), whole.end(), all.begin(), all.end()) ||
      std::find_first_of(first_cut, whole.end(), all.begin(), all.begin() + 4) != whole.end()) {
    throw Error(Code::invalid_filter);
  }
  return whole;
}

// ERR-6, but for the order and what the adjustments come to.
inline bool is_valid(const Filters& f, std::int64_t n) {
  const auto is_index = [n](std::int64_t i) { return i >= 0 && i < n; };
  const auto is_bias = [&](auto entry) { return is_index(entry.first) && entry.second < HUGE_VAL; };
  return f.top_k >= 0 && f.top_p > 0 && f.top_p <= 1 && f.min_p >= 0 && f.min_p <= 1 &&
         f.repetition_penalty > 0 && std::isfinite(f.repetition_penalty) &&
         std::isfinite(f.presence_penalty) && std::isfinite(f.frequency_penalty) &&
         f.penalty_window.value_or(0) >= 0 &&
         std::all_of(f.history.begin(), f.history.end(), is_index) &&
         std::all_of(f.logit_bias.begin(), f.logit_bias.end(), is_bias);
}

// ADJ-1 to ADJ-5
inline Row adjusted(Row z, const Filters& f, double temperature) {
  std::map<std::int64_t, int> counts;
  const std::int64_t length = f.history.size();
  const std::int64_t window = std::min(f.penalty_window.value_or(length), length);
  for (auto at = f.history.end() - window; at != f.history.end(); ++at) ++counts[*at];
  double unit = 1;  // what is added after the temperature is not divided by it
  for (const std::string& step : whole_order(f.order)) {
    if (step == "temperature") unit = temperature;
    if (step == "logit_bias") {
      for (const auto& [i, bias] : f.logit_bias) z[i] += bias * unit;
    }
    for (const auto& [i, count] : counts) {
      const double r = f.repetition_penalty;
      if (step == "repetition_penalty") z[i] = z[i] > 0 ? z[i] / r : z[i] * r;
      if (step == "presence_penalty") z[i] -= f.presence_penalty * unit;
      if (step == "frequency_penalty") z[i] -= f.frequency_penalty * count * unit;
    }
  }
  if (!std::isfinite(*std::max_element(z.begin(), z.end()))) throw Error(Code::invalid_filter);
  return z;
}

}  // namespace detail

// FIL-1: the probabilities after filtering, and 0 for what was removed. T = 0 is greedy.
inline Row filter(const Row& raw, const Filters& filters, Options options = {}) {
  const bool is_greedy = options.temperature == 0;
  if (is_greedy) options.temperature = 1;
  if (std::isinf(raw[detail::find_top(raw, options)])) throw Error(Code::all_masked);
  if (!detail::is_valid(filters, raw.size())) throw Error(Code::invalid_filter);
  const Row logits = detail::adjusted(raw, filters, options.temperature);

  // Every step keeps a prefix of the ranking. Masks come last, and weigh nothing.
  std::vector<std::size_t> ranking(logits.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::sort(ranking.begin(), ranking.end(), [&](auto i, auto j) { return logits[i] > logits[j]; });
  Row left;
  for (const std::size_t i : ranking) left.push_back(logits[i]);
  if (is_greedy) left.resize(1);  // GRE-1

  Options seen{1, true};  // FIL-5: the temperature that a step sees
  for (const std::string& step : filters.order) {
    std::size_t count = 0;
    if (step == "temperature") seen.temperature = options.temperature;
    if (step == "top_k" && filters.top_k > 0) {
      left.resize(std::min<std::uint64_t>(filters.top_k, left.size()));
    }
    if (step == "top_p" && filters.top_p < 1) {
      const Row p = softmax(left, seen);
      for (double mass = 0; mass < filters.top_p && count < p.size(); ++count) mass += p[count];
      left.resize(count);
    }
    if (step == "min_p") {
      const Row weights = detail::Weighed(left, seen).weights;
      while (count < weights.size() && weights[count] >= filters.min_p) ++count;
      left.resize(count);
    }
  }
  const Row kept = softmax(left, {options.temperature, true});
  Row result(logits.size());
  for (std::size_t rank = 0; rank < kept.size(); ++rank) result[ranking[rank]] = kept[rank];
  return result;
}

// SAM-1, SAM-3: an index for each variate, which is from 0 up to, but not including, 1.
inline std::vector<std::size_t> sample(const Row& logits, const Row& uniforms,
                                       const Filters& filters = {}, Options options = {}) {
  Row masses = filter(logits, filters, options);
  std::partial_sum(masses.begin(), masses.end(), masses.begin());
  std::vector<std::size_t> indexes;
  for (const double uniform : uniforms) {
    // The first index whose mass passes the variate. A removed candidate adds none, so is not it.
    const auto found = std::upper_bound(masses.begin(), masses.end(), uniform * masses.back());
    indexes.push_back(found - masses.begin());
  }
  return indexes;
}

// SAM-2: indexes drawn independently from filter's result.
template <class Generator>
std::vector<std::size_t> sample(const Row& logits, std::size_t draws, Generator& generator,
                                const Filters& filters = {}, Options options = {}) {
  // Some libraries' uniform_real_distribution can round up to 1.
  std::uniform_int_distribution<std::int64_t> steps(0, (std::int64_t{1} << 53) - 1);
  Row uniforms(draws);
  for (double& uniform : uniforms) uniform = std::ldexp(steps(generator), -53);
  return sample(logits, uniforms, filters, options);
}

}  // namespace logitcheck

// Top-k, top-p, min-p and the sampler.
#pragma once

#include <numeric>
#include <random>
#include <string>

#include "softmax.hpp"

namespace logitcheck {

struct Filters {
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  std::vector<std::string> order = {"temperature", "top_k", "top_p", "min_p"};

  bool valid() const {
    const auto steps = Filters{}.order;
    return top_k >= 0 && top_p > 0 && top_p <= 1 && min_p >= 0 && min_p <= 1 &&
           std::is_permutation(order.begin(), order.end(), steps.begin(), steps.end());
  }
};

// FIL-1: the probabilities after filtering, and 0 for what was removed.
inline Row filter(const Row& logits, const Filters& filters, Options options = {}) {
  if (std::isinf(logits[detail::find_top(logits, options)])) throw Error(Code::all_masked);
  if (!filters.valid()) throw Error(Code::invalid_filter);

  // Every step keeps a prefix of the ranking. Masks come last, and weigh nothing.
  std::vector<std::size_t> ranking(logits.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::sort(ranking.begin(), ranking.end(), [&](auto i, auto j) { return logits[i] > logits[j]; });
  Row left;
  for (const std::size_t i : ranking) left.push_back(logits[i]);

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
  const Row kept = softmax(left, options);
  Row result(logits.size());
  for (std::size_t rank = 0; rank < kept.size(); ++rank) result[ranking[rank]] = kept[rank];
  return result;
}

// SAM-1, SAM-2: indexes drawn independently from filter's result.
template <class Generator>
std::vector<std::size_t> sample(const Row& logits, std::size_t draws, Generator& generator,
                                const Filters& filters = {}, Options options = {}) {
  const Row p = filter(logits, filters, options);
  std::discrete_distribution<std::size_t> distribution(p.begin(), p.end());
  std::vector<std::size_t> indexes(draws);
  for (std::size_t& index : indexes) {
    // Rounding in the library's cumulative sums can leave a removed candidate a sliver of mass.
    do index = distribution(generator);
    while (p[index] == 0);
  }
  return indexes;
}

}  // namespace logitcheck

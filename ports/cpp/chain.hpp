// The adapter's part for the filter and the sampler.
#pragma once

#include "numbers.hpp"
#include "sampling.hpp"

namespace wire {

using namespace logitcheck;

inline constexpr char chain_features[] =
    R"("logit_bias","repetition_penalty","presence_penalty","frequency_penalty",)"
    R"("penalty_window","greedy","per_row","uniforms")";

inline Filters read_filters(const json& request) {
  Filters f;
  const auto read = [&](const char* key, double& value) {
    if (request.contains(key)) value = read_number(request[key]);
  };
  read("top_p", f.top_p);
  read("min_p", f.min_p);
  read("repetition_penalty", f.repetition_penalty);
  read("presence_penalty", f.presence_penalty);
  read("frequency_penalty", f.frequency_penalty);
  f.top_k = request.value("top_k", f.top_k);
  f.order = request.value("order", f.order);
  f.history = request.value("history", f.history);
  if (request.contains("penalty_window")) f.penalty_window = request["penalty_window"];
  const json bias = request.value("logit_bias", json::object());
  for (const auto& [index, value] : bias.items())
    f.logit_bias[std::stoll(index)] = read_number(value);
  return f;
}

inline json answer_chain(json request, const Row& logits) {
  const bool is_packed = request.at("logits").is_object(), is_draw = request.at("op") == "sample";
  const json rows = request.value("per_row", json::array({json::object()}));
  request.erase("logits");
  std::mt19937_64 generator(request.value("seed", std::uint32_t{0}));
  Row probabilities;
  std::vector<std::size_t> indexes;
  for (std::size_t at = 0, n = logits.size() / rows.size(); at < rows.size(); ++at) {
    json own = request;
    own.update(rows[at]);
    const Row row(logits.begin() + at * n, logits.begin() + (at + 1) * n);
    const Options options{read_number(own.value("temperature", json(1))),
                          own.value("masked", false)};
    const Filters filters = read_filters(own);
    const auto append = [](auto& all, const auto& more) {
      all.insert(all.end(), more.begin(), more.end());
    };
    if (!is_draw) {
      append(probabilities, filter(row, filters, options));
    } else if (own.contains("uniforms")) {
      append(indexes, sample(row, read_array(own["uniforms"]), filters, options));
    } else {
      append(indexes, sample(row, own.at("draws"), generator, filters, options));
    }
  }
  return is_draw ? json(indexes) : write_array(probabilities, is_packed);
}

}  // namespace wire

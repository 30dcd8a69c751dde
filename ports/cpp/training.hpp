// The adapter's part for losses and gradients. A port of the softmax alone needs none of it.
#pragma once

#include "axis.hpp"
#include "losses.hpp"
#include "numbers.hpp"

namespace wire {

using namespace logitcheck;

inline constexpr char training_ops[] =
    R"("soft_cross_entropy","kl_divergence","softmax_backward","log_softmax_backward",)"
    R"("logsumexp_backward","cross_entropy_backward","entropy_backward",)"
    R"("soft_cross_entropy_backward","kl_divergence_backward")";
inline constexpr char training_features[] =
    R"("ignore_index","weight","label_smoothing","reduction","z_loss","softcap")";

inline bool is_training(const json& request) {
  const auto keys = {"upstream",  "probabilities", "ignore_index", "weight",
                     "reduction", "z_loss",        "softcap",      "label_smoothing"};
  return std::any_of(keys.begin(), keys.end(), [&](auto key) { return request.contains(key); });
}

inline Row answer_training(const json& request, const Row& logits, const Rows& rows,
                           Options options) {
  const std::string op = request.at("op"), reduction = request.value("reduction", "none");
  const auto array = [&](const char* key) {
    return request.contains(key) ? read_array(request[key]) : Row();
  };
  const auto number = [&](const char* key) { return read_number(request.value(key, json(0))); };
  const Row upstream = array("upstream"), probabilities = array("probabilities");
  const Row listed = array("target");
  const std::vector<std::int64_t> targets(listed.begin(), listed.end());
  LossSettings settings{
      {}, array("weight"), number("label_smoothing"), number("z_loss"), number("softcap")};
  if (request.contains("ignore_index")) settings.ignore_index = request["ignore_index"];
  if (reduction == "mean") settings.take_mean(targets, rows.count());

  const Row result = rows.map([&](std::size_t index) -> Row {
    const Row z = rows.row(logits, index);
    if (op == "softmax_backward") return softmax_backward(z, rows.row(upstream, index), options);
    if (op == "log_softmax_backward") {
      return log_softmax_backward(z, rows.row(upstream, index), options);
    }
    const double pull = upstream.empty() ? 0 : upstream.at(reduction == "none" ? index : 0);
    if (op == "logsumexp_backward") return logsumexp_backward(z, pull, options);
    if (op == "entropy_backward") return entropy_backward(z, pull, options);
    const Loss loss = targets.empty() ? Loss(z, rows.row(probabilities, index), settings, options)
                                      : Loss(z, targets.at(index), settings, options);
    if (!upstream.empty()) return loss.backward(pull);
    return {op == "kl_divergence" ? loss.kl_divergence() : loss.cross_entropy()};
  });
  if (reduction == "none" || !upstream.empty()) return result;
  return {detail::sum_of(result.size(), [&](auto row) { return result[row]; })};
}

}  // namespace wire

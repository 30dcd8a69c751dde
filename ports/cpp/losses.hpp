// The losses with their settings, and their gradients. A target is a label of 1 on one class.
#pragma once

#include <optional>

#include "gradients.hpp"

namespace logitcheck {

struct LossSettings {
  std::optional<std::int64_t> ignore_index;
  Row weight;  // empty for all 1
  double label_smoothing = 0, z_loss = 0, softcap = 0;
  // CE-6: for a mean, what each row's loss and z-loss are divided by. The rows then add up.
  double divisor = 1, kept_rows = 1;

  double weight_of(std::size_t i) const { return i < weight.size() ? weight[i] : 1; }

  // Soft labels have no targets, and divide by the number of rows.
  void take_mean(const std::vector<std::int64_t>& targets, std::size_t rows) {
    const auto is_kept = [&](auto row) { return targets.empty() || targets[row] != ignore_index; };
    kept_rows = detail::sum_of(rows, is_kept);
    divisor = detail::sum_of(rows, [&](auto row) {
      return is_kept(row) && !targets.empty() ? weight_of(targets[row]) : is_kept(row);
    });
  }
};

// One row's loss.
class Loss {
 public:
  // CE-1
  Loss(const Row& logits, std::int64_t target, const LossSettings& settings, Options options = {})
      : Loss(logits, settings, options) {
    is_ignored_ = target == settings.ignore_index;  // CE-3
    if (!is_ignored_ && (target < 0 || target >= static_cast<std::int64_t>(logits.size()))) {
      throw Error(Code::invalid_target);
    }
    if (!is_ignored_) labels_[target] = 1;
    apply_settings();
  }

  // SCE-1
  Loss(const Row& logits, const Row& probabilities, const LossSettings& settings,
       Options options = {})
      : Loss(logits, settings, options) {
    labels_ = probabilities;
    const auto is_share = [](double q) { return q >= 0 && q <= 1; };
    if (labels_.size() != logits.size() || !std::all_of(labels_.begin(), labels_.end(), is_share)) {
      throw Error(Code::invalid_target);
    }
    apply_settings();
  }

  double cross_entropy() const {
    if (is_ignored_) return 0;
    const double loss = labelled([&](auto i) { return -logs_[i]; });
    if (settings_.z_loss == 0) return loss;
    const double level = logsumexp(capped_, options_);
    return loss + level * level * settings_.z_loss / settings_.kept_rows;  // CE-7
  }

  // KL-1
  double kl_divergence() const {
    return labelled([&](auto i) { return std::log(labels_[i]) - logs_[i]; });
  }

  // GRAD-4, GRAD-6 and GRAD-7
  Row backward(double upstream) const {
    if (is_ignored_) return Row(capped_.size());
    const Row p = softmax(capped_, options_);
    const double mass = detail::sum_of(p.size(), [&](auto i) { return labels_[i]; });
    const double scale = settings_.z_loss, cap = settings_.softcap;
    const double rate = scale > 0 ? logsumexp(capped_, options_) * 2 * scale : 0;
    return detail::back(capped_, options_, [&](auto i) {
      const double pulled = (p[i] * mass - labels_[i]) / settings_.divisor;
      const double tanh = cap > 0 ? capped_[i] / cap : 0;
      return (pulled + p[i] * rate / settings_.kept_rows) * (1 - tanh * tanh) * upstream;
    });
  }

 private:
  static bool is_size(double value) { return value >= 0 && std::isfinite(value); }

  Loss(const Row& logits, const LossSettings& settings, Options options)
      : settings_(settings), options_(options), capped_(logits), labels_(logits.size()) {
    const double cap = settings.softcap;
    for (double& z : capped_) {  // CE-8: a mask stays a mask, and an invalid logit stays invalid
      if (cap > 0 && is_size(cap) && std::isfinite(z)) z = cap * std::tanh(z / cap);
    }
    logs_ = log_softmax(capped_, options);
  }

  void apply_settings() {
    const double smoothing = settings_.label_smoothing, n = labels_.size();
    const Row& weight = settings_.weight;
    if (!(is_size(smoothing) && smoothing <= 1 && is_size(settings_.z_loss) &&
          is_size(settings_.softcap) && std::all_of(weight.begin(), weight.end(), is_size) &&
          (weight.empty() || weight.size() == labels_.size()))) {
      throw Error(Code::invalid_loss);
    }
    for (std::size_t i = 0; i < labels_.size(); ++i) {  // CE-4, CE-5
      labels_[i] = (labels_[i] * (1 - smoothing) + smoothing / n) * settings_.weight_of(i);
    }
  }

  // SCE-2: a label of 0 adds nothing, although its term may be infinite.
  template <class Term>
  double labelled(Term term) const {
    const auto product = [&](auto i) { return labels_[i] > 0 ? labels_[i] * term(i) : 0; };
    return detail::sum_of(labels_.size(), product) / settings_.divisor;
  }

  LossSettings settings_;
  Options options_;
  Row capped_, labels_, logs_;
  bool is_ignored_ = false;
};

}  // namespace logitcheck

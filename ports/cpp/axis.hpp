// AXIS-1, AXIS-2: an operation on each row of a flat, row-major array.
#pragma once

#include <functional>
#include <numeric>
#include <optional>

#include "softmax.hpp"

namespace logitcheck {

// operation(row, index) gives a Row of one value, or of one for each logit.
template <class Operation>
Row along_axis(const Row& logits, const std::vector<std::size_t>& shape, int axis,
               Operation operation) {
  const auto product = [&](auto from) {
    return std::accumulate(from, shape.end(), std::size_t{1}, std::multiplies<>());
  };
  const int rank = static_cast<int>(shape.size());
  if (axis < -rank || axis >= rank || product(shape.begin()) != logits.size()) {
    throw std::out_of_range("the shape and the axis do not fit the logits");
  }
  if (logits.empty()) throw Error(Code::empty_logits);
  if (axis < 0) axis += rank;
  const std::size_t length = shape[axis], stride = product(shape.begin() + axis + 1);
  const std::size_t rows = logits.size() / length;
  Row row(length), result;
  std::optional<Code> first;
  for (std::size_t index = 0; index < rows; ++index) {
    const auto at = [&](std::size_t i, std::size_t n) {
      return (index / stride * n + i) * stride + index % stride;
    };
    for (std::size_t i = 0; i < length; ++i) row[i] = logits[at(i, length)];
    try {
      const Row answer = operation(row, index);
      result.resize(rows * answer.size());
      for (std::size_t i = 0; i < answer.size(); ++i) result[at(i, answer.size())] = answer[i];
    } catch (const Error& error) {
      first = std::min(error.code, first.value_or(error.code));
    }
  }
  if (first) throw Error(*first);
  return result;
}

}  // namespace logitcheck

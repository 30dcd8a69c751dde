// AXIS-1, AXIS-2: an operation on each row of a flat, row-major array.
#pragma once

#include <functional>
#include <numeric>
#include <optional>

#include "softmax.hpp"

namespace logitcheck {

class Rows {
 public:
  Rows(std::size_t size, const std::vector<std::size_t>& shape, int axis) {
    const auto product = [&](auto from) {
      return std::accumulate(from, shape.end(), std::size_t{1}, std::multiplies<>());
    };
    const int rank = static_cast<int>(shape.size());
    if (axis < -rank || axis >= rank || product(shape.begin()) != size) {
      throw std::out_of_range("the shape and the axis do not fit the logits");
    }
    if (size == 0) throw Error(Code::empty_logits);
    if (axis < 0) axis += rank;
    length_ = shape[axis];
    stride_ = product(shape.begin() + axis + 1);
    count_ = size / length_;
  }

  std::size_t count() const { return count_; }

  // Of the logits, or of another array of their shape.
  Row row(const Row& array, std::size_t index) const {
    Row values(length_);
    const std::size_t first = start(index, length_);
    for (std::size_t i = 0; i < length_; ++i) values[i] = array.at(first + i * stride_);
    return values;
  }

  // operation(index) gives a Row of one value, or of one for each logit.
  template <class Operation>
  Row map(Operation operation) const {
    Row result;
    std::optional<Code> first;
    for (std::size_t index = 0; index < count_; ++index) {
      try {
        const Row answer = operation(index);
        const std::size_t n = answer.size(), at = start(index, n);
        result.resize(count_ * n);
        for (std::size_t i = 0; i < n; ++i) result[at + i * stride_] = answer[i];
      } catch (const Error& error) {
        first = std::min(error.code, first.value_or(error.code));
      }
    }
    if (first) throw Error(*first);
    return result;
  }

 private:
  std::size_t start(std::size_t index, std::size_t n) const {
    return index / stride_ * n * stride_ + index % stride_;
  }

  std::size_t length_, stride_, count_;
};

}  // namespace logitcheck

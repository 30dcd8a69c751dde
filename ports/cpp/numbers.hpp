// Numbers as the wire holds them: non-finite ones as strings, and arrays perhaps as base64.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace wire {

using nlohmann::json;

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "base64 holds little-endian doubles");
inline constexpr char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

inline double read_number(const json& value) {
  if (!value.is_string()) return value.get<double>();
  return std::strtod(value.get_ref<const std::string&>().c_str(), nullptr);
}

inline json spell(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}

// A bare number is an array of one.
inline std::vector<double> read_array(const json& array) {
  if (array.is_number()) return {array.get<double>()};
  std::vector<double> values;
  if (array.is_array()) {
    values.reserve(array.size());
    for (const json& value : array) values.push_back(read_number(value));
    return values;
  }
  std::array<std::uint8_t, 256> worth{};
  for (std::uint8_t i = 0; i < 64; ++i) worth[static_cast<unsigned char>(digits[i])] = i;
  const auto& text = array.at("base64").get_ref<const std::string&>();
  values.resize(text.size() / 4 * 3 / sizeof(double));  // padding is less than one double
  auto* bytes = reinterpret_cast<unsigned char*>(values.data());
  for (std::size_t i = 0; i < values.size() * sizeof(double); ++i) {
    const std::size_t at = i * 8 / 6;
    const unsigned pair = worth[text[at] & 0xff] << 6 | worth[text[at + 1] & 0xff];
    bytes[i] = pair >> (4 - i * 8 % 6);
  }
  return values;
}

inline json write_array(const std::vector<double>& values, bool packed) {
  if (!packed) {
    json::array_t array;
    array.reserve(values.size());
    for (const double value : values) array.push_back(spell(value));
    return array;
  }
  const std::size_t size = values.size() * sizeof(double);
  const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
  std::string text((size + 2) / 3 * 4, '=');
  for (std::size_t i = 0; i * 6 < size * 8; ++i) {
    const std::size_t at = i * 6 / 8;
    const unsigned pair = bytes[at] << 8 | (at + 1 < size ? bytes[at + 1] : 0);
    text[i] = digits[pair >> (10 - i * 6 % 8) & 63];
  }
  return {{"base64", std::move(text)}};
}

}  // namespace wire

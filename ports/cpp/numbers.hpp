// Numbers as the wire holds them: non-finite ones as strings, and long arrays encoded.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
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
  if (array.contains("fill")) {  // VEC-3
    values.assign(array.at("length").get<std::size_t>(), read_number(array["fill"]));
    for (const json& range : array.at("set")) {
      const std::size_t stop = range.at(1), step = range.at(2);
      const double value = read_number(range.at(3));
      for (std::size_t i = range.at(0); i < stop; i += step) values.at(i) = value;
    }
    return values;
  }
  std::array<std::uint32_t, 256> worth{};
  for (std::uint32_t i = 0; i < 64; ++i) worth[digits[i]] = i;
  const std::string_view text = array.at("base64").get_ref<const std::string&>();
  const std::size_t groups = text.size() / 4, count = groups * 3 / sizeof(double);
  values.resize(count + 1);  // the padding is less than one double
  auto* bytes = reinterpret_cast<unsigned char*>(values.data());
  for (std::size_t i = 0; i < groups; ++i) {
    const auto digit = [&](int at) { return worth[text[4 * i + at] & 0xff]; };
    const std::uint32_t group = digit(0) << 18 | digit(1) << 12 | digit(2) << 6 | digit(3);
    bytes[3 * i] = group >> 16, bytes[3 * i + 1] = group >> 8, bytes[3 * i + 2] = group;
  }
  values.pop_back();
  return values;
}

inline json write_array(std::vector<double> values, bool packed) {
  if (!packed) {
    json::array_t array;
    array.reserve(values.size());
    for (const double value : values) array.push_back(spell(value));
    return array;
  }
  const std::size_t size = values.size() * sizeof(double);
  const std::size_t groups = (size + 2) / 3;
  values.push_back(0);  // which the last group may read
  const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
  std::string text(groups * 4, '=');
  char* out = text.data();
  for (std::size_t i = 0; i < groups; ++i) {
    const std::uint32_t group = bytes[3 * i] << 16 | bytes[3 * i + 1] << 8 | bytes[3 * i + 2];
    for (const int shift : {18, 12, 6, 0}) *out++ = digits[group >> shift & 63];
  }
  std::fill(text.end() - (groups * 3 - size), text.end(), '=');
  json array;
  array["base64"] = std::move(text);
  return array;
}

// The JSON library takes a string byte by byte, so these two keep base64 away from it.
inline json parse(std::string_view line) {
  constexpr std::string_view opening = R"({"base64":")";
  std::string rest;
  std::vector<std::string_view> texts;
  for (std::size_t at; (at = line.find(opening)) != line.npos;) {
    const std::size_t start = at + opening.size(), end = line.find('"', start);
    rest.append(line.substr(0, at)).append(R"({"cut":)" + std::to_string(texts.size()));
    texts.push_back(line.substr(start, end - start));
    line.remove_prefix(end + 1);
  }
  json request = json::parse(rest.append(line));
  for (json& value : request) {
    if (value.contains("cut")) value["base64"] = texts.at(value["cut"]);
  }
  return request;
}

inline void print(const json& reply) {
  if (reply.contains("result") && reply["result"].is_object()) {
    std::cout << R"({"id":)" << reply["id"] << R"(,"result":{"base64":")"
              << reply["result"]["base64"].get_ref<const std::string&>() << "\"}}\n";
  } else {
    std::cout << reply.dump() << '\n';
  }
}

}  // namespace wire

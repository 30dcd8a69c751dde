// Speaks the logitcheck wire. Everything is computed in double; the harness rounds.
#include <iostream>

#include "axis.hpp"
#include "numbers.hpp"
#include "sampling.hpp"
#include "training.hpp"

using namespace logitcheck;
using nlohmann::json;

static Filters read_filters(const json& request) {
  const Filters off;
  return {request.value("top_k", off.top_k),
          wire::read_number(request.value("top_p", json(off.top_p))),
          wire::read_number(request.value("min_p", json(off.min_p))),
          request.value("order", off.order)};
}

static json answer(const json& request) {
  const std::string op = request.at("op");
  const Row logits = wire::read_array(request.at("logits"));
  const Options options{wire::read_number(request.value("temperature", json(1))),
                        request.value("masked", false)};
  if (op == "sample") {
    std::mt19937_64 generator(request.at("seed").get<std::uint32_t>());
    return sample(logits, request.at("draws"), generator, read_filters(request), options);
  }
  const Rows rows(logits.size(), request.value("shape", std::vector{logits.size()}),
                  request.value("axis", 0));
  const auto operation = [&](std::size_t index) -> Row {
    const Row row = rows.row(logits, index);
    if (op == "softmax") return softmax(row, options);
    if (op == "log_softmax") return log_softmax(row, options);
    if (op == "filter") return filter(row, read_filters(request), options);
    if (op == "logsumexp") return {logsumexp(row, options)};
    if (op == "entropy") return {entropy(row, options)};
    const json& target = request.at("target");
    return {cross_entropy(row, target.is_array() ? target.at(index) : target, options)};
  };
  const Row result = wire::is_training(request)
                         ? wire::answer_training(request, logits, rows, options)
                         : rows.map(operation);
  const bool by_row = op != "softmax" && op != "log_softmax" && op != "filter";
  const bool is_one = !request.contains("shape") || request.contains("reduction");
  if (by_row && is_one && !request.contains("upstream")) return wire::spell(result[0]);
  return wire::write_array(result, request.at("logits").is_object());
}

int main() {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  std::cout << R"({"protocol":1,"name":"cpp","dtypes":["float64","float32"],"ops":["softmax",)"
               R"("log_softmax","logsumexp","cross_entropy","entropy","filter","sample",)"
            << wire::training_ops
            << R"(],"features":["temperature","validation","masks","axis","base64",)"
            << wire::training_features << "]}" << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    json reply;
    reply["id"] = request.at("id");
    try {
      reply["result"] = answer(request);
    } catch (const Error& error) {
      reply["error"] = error.what();
    }
    std::cout << reply.dump() << '\n';
    if (std::cin.rdbuf()->in_avail() <= 0) std::cout.flush();  // about to wait for input
  }
}

// Speaks the logitcheck wire. Everything is computed in double; the harness rounds.
#include <iostream>

#include "axis.hpp"
#include "chain.hpp"
#include "numbers.hpp"
#include "training.hpp"

using namespace logitcheck;
using nlohmann::json;

static json answer(const json& request) {
  const std::string op = request.at("op");
  const Row logits = wire::read_array(request.at("logits"));
  const Options options{wire::read_number(request.value("temperature", json(1))),
                        request.value("masked", false)};
  if (op == "filter" || op == "sample") return wire::answer_chain(request, logits);
  const Rows rows(logits.size(), request.value("shape", std::vector{logits.size()}),
                  request.value("axis", 0));
  const auto operation = [&](std::size_t index) -> Row {
    const Row row = rows.row(logits, index);
    if (op == "softmax") return softmax(row, options);
    if (op == "log_softmax") return log_softmax(row, options);
    if (op == "logsumexp") return {logsumexp(row, options)};
    if (op == "entropy") return {entropy(row, options)};
    const json& target = request.at("target");
    return {cross_entropy(row, target.is_array() ? target.at(index) : target, options)};
  };
  Row result = wire::is_training(request) ? wire::answer_training(request, logits, rows, options)
                                          : rows.map(operation);
  const bool by_row = op != "softmax" && op != "log_softmax";
  const bool is_one = !request.contains("shape") || request.contains("reduction");
  if (by_row && is_one && !request.contains("upstream")) return wire::spell(result[0]);
  return wire::write_array(std::move(result), request.at("logits").is_object());
}

int main() {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  std::cout << R"({"protocol":1,"name":"cpp","dtypes":["float64","float32"],"ops":["softmax",)"
               R"("log_softmax","logsumexp","cross_entropy","entropy","filter","sample",)"
            << wire::training_ops
            << R"(],"features":["temperature","validation","masks","axis","base64","short",)"
            << wire::chain_features << ',' << wire::training_features << "]}" << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    const json request = wire::parse(line);
    json reply;
    reply["id"] = request.at("id");
    try {
      reply["result"] = answer(request);
    } catch (const Error& error) {
      reply["error"] = error.what();
    }
    wire::print(reply);
    if (std::cin.rdbuf()->in_avail() <= 0) std::cout.flush();  // about to wait for input
  }
}

// Speaks the logitcheck wire. Everything is computed in double; the harness rounds.
#include <iostream>

#include "axis.hpp"
#include "numbers.hpp"
#include "sampling.hpp"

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
  const auto operation = [&](const Row& row, std::size_t index) -> Row {
    if (op == "softmax") return softmax(row, options);
    if (op == "log_softmax") return log_softmax(row, options);
    if (op == "filter") return filter(row, read_filters(request), options);
    if (op == "logsumexp") return {logsumexp(row, options)};
    if (op == "entropy") return {entropy(row, options)};
    const json& target = request.at("target");
    return {cross_entropy(row, target.is_array() ? target.at(index) : target, options)};
  };
  const bool packed = request.at("logits").is_object();
  if (request.contains("shape")) {
    return wire::write_array(along_axis(logits, request["shape"], request.at("axis"), operation),
                             packed);
  }
  const Row result = operation(logits, 0);
  const bool scalar = op == "logsumexp" || op == "entropy" || op == "cross_entropy";
  return scalar ? wire::spell(result[0]) : wire::write_array(result, packed);
}

int main() {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  std::cout << R"({"protocol":1,"name":"cpp","dtypes":["float64","float32"],"ops":["softmax",)"
               R"("log_softmax","logsumexp","cross_entropy","entropy","filter","sample"],)"
               R"("features":["temperature","validation","masks","axis","base64"]})"
            << std::endl;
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

#include "tests/support/random_model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/support/harness.hpp"
#include "tests/support/model_grammar.hpp"

namespace hebbly::testing {
namespace {

// `step` and `protocol` may hold symbols of the grammar.
std::string model_around(unsigned seed, const std::string& step, const std::string& protocol) {
  Generator generator(seed);
  const unsigned sources = seed == 0 ? 37 : 2 + generator.below(40);
  const unsigned targets = seed == 0 ? 101 : 2 + generator.below(90);
  return generator.expand(fmt::format(R"json(
    "parameters": {{"eta": 0.01, "gain": 0.5}},
    "state": {{"s": "uniform()"}},
    "data": {{"patterns": {{"rows": 5, "columns": "size(a)", "value": "normal()"}},
             "cube": [[[0.1, -0.2], [0.3, 0.4], [0, 0.6]], [[-0.5, 0.2], [0.7, -0.1], [0.9, -0.3]]]}},
    "populations": {{
      "a": {{"size": {}, "state": {{"x": "uniform()", "z": 0}}}},
      "b": {{"size": {}, "state": {{"u": 0, "y": "normal()"}}, "expressions": {{"net_input": "W @ a.x + b.u"}}}}
    }},
    "projections": {{
      "W": {{"from": "a", "to": "b", "weight": "normal() / sqrt(size(a)) / 2"}},
      "B": {{"from": "b", "to": "a", "weight": "uniform(-1, 1) / sqrt(size(b))", "state": {{"trace": 0}}}},
      "M": {{"from": "a", "to": "a", "weight": "uniform() / size(a)", "connect": <connect>}}
    }},
    "step": [{}], "protocol": [{}],
    "record": {{
      "x": {{"of": "a.x", "every": "7 ms"}},
      "y": {{"of": "b.y"}},
      "others": {{"of": "b.u + s + mean(a.z) + 1", "every": "10 ms", "mean": true}},
      "W": {{"of": "W", "every": "37 ms"}},
      "B": {{"of": "B + B.trace", "at": "end"}},
      "M": {{"of": "M", "at": "end"}}
    }})json",
                                      sources, targets, step, protocol));
}

// Text that goes into a whole-language model: before and after its phases, and among its parameters
// and records.
struct Additions {
  std::string before_phases{}, after_phases{}, parameters{}, records{};
};

std::string make_whole_model(unsigned seed, const Additions& additions) {
  Generator generator(seed);
  // Products are taken ahead from about 90 x 90 on. Past 1,024 units, a GPU spreads an agent over
  // blocks and the CPU takes several tiles, and M would then make the reference too slow.
  const unsigned size_class = generator.below(24);
  const unsigned sources = size_class < 2 ? 90 + generator.below(50) : 2 + generator.below(20);
  const unsigned targets = size_class < 2    ? 90 + generator.below(50)
                           : size_class == 2 ? 1010 + generator.below(40)
                                             : 2 + generator.below(40);
  std::string recurrent_keys =
      fmt::format(R"("weight": <fixed weight>, "connect": {})",
                  size_class == 2 ? R"({"in_degree": 3})" : "<recurrent connect>");
  if (size_class == 3 || size_class == 4) {
    write_file("random-edges.csv", "post,kind,pre,Weight\nB,x,A,0.2\nA,y,B,-0.1\nB,x,A,0.05\n");
    recurrent_keys =
        R"json("weight": "column('weight') * column(3) * (1 + (column('kind') == 'x'))", "connect": "random-edges.csv")json";
  }
  return generator.expand(fmt::format(R"json(
    "dt": "1 ms",
    "parameters": {{"eta": 0.01, "gain": 0.5, "tau": "5 ms"{}}},
    "state": {{"s": "uniform()"}},
    "data": {{"patterns": {{"rows": 5, "columns": "size(a)", "value": "normal()"}},
             "cube": [[[0.1, -0.2], [0.3, 0.4], [0, 0.6]], [[-0.5, 0.2], [0.7, -0.1], [0.9, -0.3]]]}},
    "populations": {{
      "a": {{"size": {}, "state": {{"x": "uniform()", "z": 0, "spike": false, "onset": "index % 7 * 3 ms"}}}},
      "b": {{"size": {}, "state": {{"u": 0, "y": "normal()", "v": "uniform()", "g": 0, "spike": false}},
            "expressions": {{"net_input": "W @ a.x + b.g"}}}}
    }},
    "projections": {{
      "W": {{"from": "a", "to": "b", "weight": "normal() / sqrt(size(a)) / 2"}},
      "B": {{"from": "b", "to": "a", "weight": "uniform(-1, 1) / sqrt(size(b))", "state": {{"trace": 0}}}},
      "M": {{"from": "a", "to": "a", "weight": "uniform() / size(a)", "connect": <connect>}},
      "D": {{"from": "a", "to": "b", "weight": "normal() / size(a)", "delay": <fixed delay>}},
      "S": {{"from": "a", "to": "b", "weight": "0.1 * uniform()", "state": {{"trace": 0}},
             "connect": <sparse connect>, "delay": <delay>}},
      "R": {{"from": "b", "to": "b", {}, "delay": <delay>}}
    }},
    "step": [<input step>, "a.spike = <a event>", <entry>, <equations>, "b.g += <sparse input>",
             "b.y += 0.3 * (tanh(W @ a.x / 2 + b.u + 0.1 * b.v + 0.1 * <sparse input>) - b.y)",
             "b.spike = <b event>", <sparse learning>, <learning>, <entry>, "<rule of M>"],
    "protocol": [{}
      {{"name": "block", "repeat": 2, "shuffle": {}<set><until><boundary>, "phases": [
        {{"name": "first", <length><set><until><boundary>}},
        {{"name": "second", "repeat": 2, <length><own step><set><until><boundary>}}]}},
      {{"name": "last", <last phase>}}{}],
    "record": {{{}
      "x": {{"of": "a.x + 1", <sampling>}},
      "y": {{"of": "b.y + 1", "units": [1, 1], <sampling>}},
      "others": {{"of": "mean(b.u + b.v) + s + mean(a.z) + 2", <sampling>}},
      "spikes": {{"of": "a.spike"}},
      "W": {{"of": "W", "at": "block"}},
      "S": {{"of": "S + S.trace + 1", "at": "end"}},
      "D": {{"of": "D", "at": "end"}},
      "end": {{"of": "b.y + b.v + b.g + mean(M + 1) + mean(B)", "at": "end"}}
    }})json",
                                      additions.parameters, sources, targets, recurrent_keys,
                                      additions.before_phases, generator.below(2) == 0,
                                      additions.after_phases, additions.records));
}

}  // namespace

std::string random_model(unsigned seed, int steps) {
  return model_around(seed, R"json(
    "a.x += 0.3 * (tanh(0.5 * <a> + patterns[floor(step / 8) % 5] - M @ a.z / 4) - a.x)",
    <entry>,
    "b.y += 0.3 * (tanh(W @ a.x / 2 + b.u + 0.5 * <marked b>) - b.y)",
    <entry>, <learning>, <entry>, "<rule of M>")json",
                      fmt::format(R"({{"name": "run", "steps": {}}})", steps));
}

std::string random_whole_model(unsigned seed) { return make_whole_model(seed, {}); }

std::string random_gradient_model(unsigned seed, const std::string& mode) {
  struct Input {
    const char *name, *part, *direction;
  };
  const char* const by_synapse = "sin(1 + pre(index) + 3 * post(index))";
  const char* const by_unit = "cos(2 * index)";
  std::vector<Input> inputs{
      {"gain", "", "1"}, {"eta", "", "0.1"}, {"tau", "", "1 ms"}, {"s", "", "1"}};
  constexpr size_t kParameterCount = 3;
  if (mode != "forward") {
    inputs.append_range(std::array<Input, 8>{{{"W", "", by_synapse},
                                              {"B", "", by_synapse},
                                              {"M", "", by_synapse},
                                              {"D", "", by_synapse},
                                              {"S", "", by_synapse},
                                              {"b.y", "", by_unit},
                                              {"b.v", "", by_unit},
                                              {"patterns", "[1]", by_unit}}});
  }
  std::vector<std::string> names;
  std::vector<std::string> settings;
  std::vector<std::string> shifts;
  std::vector<std::string> derivatives;
  for (const auto [index, input] : std::views::enumerate(inputs)) {
    const auto& [name, part, direction] = input;
    names.push_back(fmt::format(R"("{}")", name));
    const std::string shift = fmt::format("(probe == {}) * shift * {}", index, direction);
    size_t(index) < kParameterCount
        ? settings.push_back(fmt::format(R"("{0}": "{0} + {1}")", name, shift))
        : shifts.push_back(fmt::format(R"("{}{} += {}")", name, part, shift));
    derivatives.push_back(fmt::format("(probe == {}) * {}(grad({}){} * {})", index,
                                      size_t(index) <= kParameterCount ? "" : "sum", name, part,
                                      direction));
  }
  const char* const loss =
      "mean(b.y^2 + sin(b.v) + b.g) + mean(a.x^2 + a.z) + s + mean(W^2 + D^2) + mean(B + B.trace) "
      "+ "
      "mean(M^2) + sum(S^2 + S.trace) / size(b) + mean(patterns[1]^2)";
  // The first `before` makes the loss depend on every input, whatever the rest overwrites.
  return make_whole_model(
      seed,
      {fmt::format(R"json(
         {{"name": "move", "steps": 0, "before": [{}]}},
         {{"name": "whole", "set": {{{}}}, "gradient": {{"of": "{}", "wrt": [{}], "mode": "{}"}},
           "before": ["B.trace += 0.01 * (s + rate + gain + tau / 5 ms + mean(b.y + b.v + W @ a.x + D @ a.x + S @ a.x) + mean(M) + mean(patterns[1])) + 0.1 * B"],
           "after": ["s = {}"], "phases": [)json",
                   fmt::join(shifts, ", "), fmt::join(settings, ", "), loss, fmt::join(names, ", "),
                   mode, loss),
       "]}", R"(, "rate": "2 * eta", "probe": 0, "shift": 0)",
       fmt::format(
           R"("loss": {{"of": "s", "at": "whole"}}, "derivative": {{"of": "{}", "at": "whole"}},)",
           fmt::join(derivatives, " + "))});
}

std::string random_spatial_model(unsigned seed, const std::string& gradient_mode) {
  Generator generator(seed);
  const unsigned rows = 3 + generator.below(5);
  const unsigned columns = 3 + generator.below(5);
  const unsigned stride = 1 + generator.below(2);
  const unsigned channel_count = 1 + generator.below(3);
  const unsigned kernel_rows = 1 + generator.below(3);
  const unsigned cell_count = 8 + generator.below(60);
  const bool has_gradient = !gradient_mode.empty();
  const char* const loss = "mean(maps.y^2) + mean(cells.y^2) + mean(K^2) + mean(sheet.x^2)";
  const bool is_forward = gradient_mode == "forward";
  const std::string gradient = fmt::format(
      R"json(, "set": {{"gain": "gain + shift"}}, "after": ["loss = {0}"],
      "gradient": {{"of": "{0}", "wrt": ["gain"{1}], "mode": "{2}"}})json",
      loss, is_forward ? "" : R"(, "K")", gradient_mode);
  const std::string derivative = fmt::format(
      R"json("loss": {{"of": "loss", "at": "last"}}, "derivative": {{"of": "grad(gain){}", "at": "last"}},)json",
      is_forward ? "" : " + sum(grad(K) * cos(pre(index)))");
  return generator.expand(fmt::format(
      R"json(
    "parameters": {{"eta": 0.02, "gain": 0.5, "shift": 0}},
    "state": {{"loss": 0}},
    "populations": {{
      "sheet": {{"shape": [{0}, {1}], "channels": 2, "extent": [1, 1], "periodic": {2}, "state": {{"x": "uniform()"}}}},
      "maps": {{"shape": [{3}, {4}], "channels": {5}, "extent": [1, 1], "periodic": {2}, "state": {{"y": 0}}}},
      "cells": {{"size": {6}, "positions": ["uniform()", "uniform()"], "extent": [1, 1], "periodic": {2},
                "state": {{"y": "normal()", "spike": false}}}}
    }},
    "projections": {{
      "K": {{"from": "sheet", "to": "maps", "connect": {{"kernel": [{7}, 3], "stride": {8}}}, "weight": "normal() / 5"}},
      "P": {{"from": "maps", "to": "cells<cell range>", "connect": <spatial connect>, "weight": "0.2 * exp(-distance)"}},
      "N": {{"from": "cells<cell range>", "to": "cells", "connect": <spatial connect>, "delay": <spatial delay>,
            "weight": "0.1 * uniform()", "state": {{"trace": 0, "age": "randint(3)"}}, "capacity": {9},
            "expressions": {{"falloff": "exp(-distance)"}}}}
    }},
    "step": ["sheet.x += 0.3 * (tanh(normal() + gain * K.T @ maps.y) - sheet.x)", "maps.y = tanh(gain * (<convolution>))",
             "cells.spike = bernoulli(0.2)", "cells.y += 0.3 * (tanh((P @ maps.y + N @ cells.spike) / 4) - cells.y)",
             "<rule of K>", "<rule of N>", "<rule of N>", "N.age += 1"{10}],
    "protocol": [{{"name": "first", "steps": 13, "after": [{11}]}}, {{"name": "last", "steps": 10{12}}}],
    "record": {{{13}
      "maps": {{"of": "maps.y + 1", "every": "5 ms"}},
      "N": {{"of": "N + N.trace + N.age + pre(index) + 1", "every": "3 ms"}},
      "K": {{"of": "K", "at": "end"}},
      "weights": {{"of": "N + N.trace + 1", "at": "end"}},
      "end": {{"of": "cells.y + 1 + size(N) + mean(sheet.x)", "at": "end"}}
    }})json",
      rows, columns, generator.expand("<periodic>"), divide_up(rows, stride),
      divide_up(columns, stride), channel_count, cell_count, kernel_rows, stride,
      cell_count * cell_count * 36 / 100 + 30, has_gradient ? "" : ", <rewiring>",
      has_gradient
          ? R"j("K += )j" + std::string(is_forward ? "0" : "shift") + R"j( * cos(pre(index))")j"
          : R"({"rewire": "N", <prune> "grow": <grow>})",
      has_gradient ? gradient : "", has_gradient ? derivative : ""));
}

unsigned random_model_count(unsigned usual) {
  const char* asked = std::getenv("HEBBLY_RANDOM_MODELS");
  return asked != nullptr ? std::stoul(asked) : usual;
}

std::string random_factoring_model(unsigned seed) {
  return model_around(seed, R"json(
    "a.x = <input>", "a.z += 0.2 * (tanh(M @ a.x + W.T @ b.y / 4) / 2 - a.z)",
    "b.y += 0.3 * (tanh(W @ a.x / 2 + b.u) - b.y)",
    <entry>, <factored learning>, "W += eta * (1 + post.y) * pre(0.5 + a.z)", "<rule of a hollow M>")json",
                      R"json(
    {"name": "long", "steps": 70},
    {"name": "short", "steps": "1 + short % 4", "repeat": 6, "after": ["s = mean(W)"]},
    {"name": "cut", "steps": 23, "until": "step % 9 == 4 * agent", "before": ["W = clip(W, -0.1, 0.1)"]},
    {"name": "last", "steps": 41})json");
}

}  // namespace hebbly::testing

// Every message names the file, the key path, the text as written, and the hint.
#include <fmt/format.h>
#include <rapidcheck.h>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr const char* kRun = R"("protocol": [{"name": "run", "steps": 1}])";
constexpr const char* kNetwork = R"json(
  "parameters": {"tau": "10 ms", "units": 5}, "state": {"s": 0},
  "data": {"table": {"rows": 4, "columns": 3, "value": 1}},
  "populations": {"ec": {"size": 3, "state": {"x": 0}}, "dg": {"size": "units", "state": {"y": 0, "v": "0 mV"}}},
  "projections": {"W": {"from": "ec", "to": "dg", "weight": 0}, "S": {"from": "ec", "to": "dg", "weight": 1, "shared": true}})json";

std::string get_model_error(const std::string& sections, const std::vector<Setting>& settings = {},
                            const std::vector<Sweep>& sweeps = {}) {
  return get_error_message([&] { simulate(model_of(sections, settings, sweeps)); });
}

std::string repeated(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

struct Mistake {
  std::string text, place_or_problem, hint;
};

TEST(Errors, InStatements) {
  for (const auto& [statement, problem, hint] : std::vector<Mistake>{
           {"dg.y = dt / tua", "unknown name \"tua\"", "Did you mean \"tau\"?"},
           {"dg.y = y", "unknown name \"y\"", "Did you mean \"dg.y\"?"},
           {"W += post.yy", "unknown name \"post.yy\"", "Did you mean \"post.y\"?"},
           {"dg.y = rleu(1)", "unknown function", "Did you mean \"relu\"?"},
           {"dg.v = 1 mv", "unknown unit", "Did you mean \"mV\"?"},
           {"dg.y = dg", "is a population", "dg.v, dg.y"},
           {"dg.v += 1", "unit mismatch", "same unit"},
           {"dg.v = tau", "must be in V, but is in s", "Scale it"},
           {"dg.y = exp(dg.v)", "unit mismatch", "Scale it"},
           {"dg.y = ec.x", "dg.y has 5 units, but the value has 3 units", "equal sizes"},
           {"dg.y = W @ dg.y", "size mismatch", "equal sizes"},
           {"s = dg.y", "size mismatch", "Reduce it"},
           {"W += dg.y * pre.x", "size mismatch", "post.y"},
           {"W = index", "index is a unit's number", "pre(index)"},
           {"dg.y = pre.x", "outside a projection", "Name the population"},
           {"s = max(dg.y)", "max has 1 argument", "max_of"},
           {"tau = 1 ms", "is a parameter", "\"set\""},
           {"S += 1", "is shared", "Remove"},
           {"ec.x = table[4]", "out of range", "from 0 to 3"},
           {"ec.x = table", "a table of 4 rows", "table[0]"},
           {"s = 2 ** 3", "a value is expected at \"* 3\"", "a ^ b"},
           {"s = 0 < s < 1", "an operator is expected", "&&"},
           {"s = (1 + 2", "\")\" is missing", "bracket"},
           {"s == 1", "assigns nothing", "target = value"},
           {"s = 1e999", "not a usable number", "1e308"},
           {"learn", "unknown block or part", "Declare it"}}) {
    EXPECT_THAT(
        get_model_error(fmt::format(R"({}, {}, "step": ["s = 0", {{"if": "s", "do": ["{}"]}}])",
                                    kNetwork, kRun, statement)),
        AllOf(HasSubstr("model.json: step[1].do[0]: "), HasSubstr("in: " + statement),
              HasSubstr(problem), HasSubstr(hint)));
  }
}

TEST(Errors, InDeclarations) {
  for (
      const auto& [sections, location, hint] : std::vector<Mistake>{
          {R"("parameters": {"a": 1, "a": 2})", "parameters.a: the key \"a\" is repeated",
           "Remove or rename"},
          {R"("paramters": {})", "paramters: unknown key", "Did you mean \"parameters\"?"},
          {R"("state": {"a": 1,})", "line 1", "none after the last"},
          {R"("state": {"a": "b", "b": "a + 1"})", "a -> b -> a", "does not depend"},
          {R"("state": {"a": 1}, "parameters": {"a": 1})", "already declared at parameters.a",
           "Rename"},
          {R"("state": {"t": 1})", "state.t", "Rename"},
          {R"("state": {"a;b": 1})", "cannot be a name", "letters"},
          {R"("state": {"a": [1]})", "state.a", "Write a number"},
          {R"j("parameters": {"a": "normal()"})j", "parameters.a: the expression must be constant",
           "state"},
          {R"("dt": 0.1)", "dt: unit mismatch", "1 s"},
          {R"("data": {"x": "missing.npy"})", "data.x: there is no file", "model's directory"},
          {R"("populations": {"p": {"size": 2.5}})",
           "populations.p.size: the value 2.5 is not a whole number", "whole number"},
          {R"("populations": {"p": {"size": 1e30}})", "populations.p.size", "limit of 16777216"},
          {R"("populations": {"p": {"size": 1, "use": "ojja"}})", "populations.p.use",
           "Did you mean \"oja\"?"},
          {R"("populations": {"p": {"size": 1}}, "projections": {"W": {"from": "p", "to": "q", "weight": 0}})",
           "projections.W.to", "\"p\""},
          {R"("populations": {"p": {"size": 1}}, "projections": {"W": {"from": "p", "to": "p", "weight": 0, "use": "oja", "with": {"rat": 1}}})",
           "projections.W.with.rat", "\"rate\""},
          {R"("blocks": {"a": ["b"], "b": ["a"]})", "a -> b -> a", "repeat"},
          {R"("record": {"r": {"of": "t", "every": "1.5 ms"}})",
           "record.r.every: interval 1.5 ms is not a multiple of dt = 1 ms: it is 1.5 steps",
           "whole number"},
          {R"("record": {"r": {"of": "t", "at": "rnu"}})", "record.r.at", "Did you mean \"run\"?"},
          {R"("record": {"a/b": {"of": "t"}})", "record.a/b", "letters"},
          {R"("state": {"spike": false}, "step": ["spike = 1"])",
           "spike is an event, and the assigned value is a number", "comparison"}}) {
    EXPECT_THAT(get_model_error(fmt::format("{}, {}", sections, kRun)),
                AllOf(HasSubstr("model.json: "), HasSubstr(location), HasSubstr(hint)));
  }
}

TEST(Errors, InTheProtocol) {
  for (const auto& [phase, location, hint] : std::vector<Mistake>{
           {R"("duration": "0.5 ms")",
            "protocol[0].duration: duration 0.5 ms is not a multiple of dt = 1 ms: it is 0.5 steps",
            "whole number"},
           {R"("steps": -1)", "protocol[0].steps", "from 0"},
           {R"("steps": 1, "duration": "1 ms")", "length is unclear", "exactly one"},
           {R"("steps": "s")", "share one timeline", "until"},
           {R"("steps": 1, "set": {"units": 6})", "protocol[0].set.units: units is structural",
            "--set"},
           {R"("steps": 1, "set": {"tau": 6})", "protocol[0].set.tau: unit mismatch", "unit"},
           {R"("steps": 1e9, "repeat": 1e9)", "too long", "limit"},
           {R"("repeat": 1e9, "phases": [{"name": "inner", "steps": 0, "repeat": 1e9}])",
            "phases[0].repeat", "limit"},
           {R"("phases": [{"name": "run", "steps": 1}])", R"(two phases have the name "run")",
            "Rename"}}) {
    EXPECT_THAT(
        get_model_error(fmt::format(R"({}, "protocol": [{{"name": "run", {}}}])", kNetwork, phase)),
        AllOf(HasSubstr(location), HasSubstr(hint)));
  }
}

TEST(Errors, InSettings) {
  const std::string model =
      fmt::format(R"({}, "protocol": [{{"name": "run", "duration": "tau"}}])", kNetwork);
  EXPECT_THAT(get_model_error(model, {{"unit", "3"}}),
              AllOf(HasSubstr("--set"), HasSubstr("unit=3"), HasSubstr("\"units\"?")));
  EXPECT_THAT(get_model_error(model, {{"tau", "3"}}),
              AllOf(HasSubstr("tau=3"), HasSubstr("must be in s")));
  EXPECT_THAT(get_model_error(model, {{"units", "3"}}, {{"units", {"4"}}}),
              HasSubstr("given twice"));
  EXPECT_THAT(get_model_error(model, {}, {{"units", {"4", "0"}}}),
              HasSubstr("populations.dg.size: the value 0 is out of range"));
  EXPECT_THAT(get_model_error(model, {}, {{"tau", {"1 ms", "2 ms"}}}),
              AllOf(HasSubstr("fixes the timeline"), HasSubstr("--set")));
}

TEST(Errors, PastTheLimitsOfNestingAndSize) {
  const auto step = [](const std::string& entry) {
    return get_model_error(fmt::format(R"({}, {}, "step": [{}])", kNetwork, kRun, entry));
  };
  EXPECT_THAT(step("\"s = " + repeated("(", 100000) + "\""), HasSubstr("limit of 64"));
  EXPECT_THAT(step("\"s = " + repeated("-", 100000) + "1\""), HasSubstr("limit of 64"));
  EXPECT_THAT(step("\"s = " + repeated("s + ", 100000) + "1\""), HasSubstr("limit of 256"));
  EXPECT_THAT(step(repeated("[", 100000)), HasSubstr("limit of 64"));
  EXPECT_THAT(step("\"" + repeated(" ", 5 << 20) + "\""), HasSubstr("limit of 4 MiB"));

  std::string chain = R"("p0": 1)";
  std::string doubling = R"("b0": ["s += 1"])";
  for (int k = 1; k < 2000; ++k)
    chain += fmt::format(R"(, "p{}": "p{} + 1")", 2000 - k, (2001 - k) % 2000);
  for (int k = 1; k < 30; ++k) doubling += fmt::format(R"(, "b{0}": ["b{1}", "b{1}"])", k, k - 1);
  EXPECT_THAT(get_model_error(fmt::format(R"("parameters": {{{}}}, {})", chain, kRun)),
              HasSubstr("limit of 512"));
  EXPECT_THAT(get_model_error(fmt::format(R"({}, {}, "blocks": {{{}}}, "step": ["b29"])", kNetwork,
                                          kRun, doubling)),
              HasSubstr("limit of 5000"));
}

TEST(Errors, AModelTooLargeForMemoryNamesItsLargestArray) {
  EXPECT_THAT(get_error_message([] { simulate(read_model("lateral", {{"units", "16000000"}})); }),
              AllOf(HasSubstr("lateral: projections.M.weight: the model is too large"),
                    HasSubstr("16000000 x 16000000"), HasSubstr("smaller")));
}

TEST(Errors, AnyStatementRunsOrIsRefused) {
  const std::vector<std::string> words{"s",     "dg.y",  "ec.x", "W", "W.T",      "post.y", "pre.x",
                                       "table", "index", "t",    "2", "normal()", "tau"};
  const std::vector<std::string> forms{
      "({} + {})",        "({} * {})",     "({} @ {})",  "{}[{}]",
      "sum({}, {})",      "({} ? {} : 0)", "pre({})",    "post({})",
      "row_sum({})",      "cumsum({})",    "argmax({})", "poisson({})",
      "permuted({}, {})", "({} ^ {})",     "-{}",        "column_sum({})"};
  const auto expression = [&](this const auto& self, int depth) -> std::string {
    if (*rc::gen::inRange(0, depth + 1) == 0) return *rc::gen::elementOf(words);
    return fmt::format(fmt::runtime(*rc::gen::elementOf(forms)), self(depth - 1), self(depth - 1));
  };
  EXPECT_TRUE(rc::check([&] {
    for (const char* target : {"s", "dg.y", "W", "ec.x[0]", "table[1]"}) {
      const std::string message = get_model_error(
          fmt::format(R"({}, {}, "step": ["{} = {}"])", kNetwork, kRun, target, expression(3)));
      RC_ASSERT(message == "(nothing was refused)" || message.contains("model.json: step[0]: "));
    }
  }));
}

}  // namespace
}  // namespace hebbly::testing

// Every device, schedule and precision against the reference interpreter.
#include <rapidcheck.h>

#include "engine/backend/cpu/cpu_backend.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/random_model.hpp"

namespace hebbly::testing {
namespace {

class Agreement : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(Agreement);

TEST_P(Agreement, RandomModels) {
  for (unsigned seed = 0; seed < random_model_count(GetParam().kind == Target::Kind::host ? 5 : 20);
       ++seed) {
    SCOPED_TRACE(random_model(seed, 200));
    expect_agreement(model_of(random_model(seed, 200)));
  }
}

TEST_P(Agreement, RandomRulesThatFactor) {
  if (options.schedule != Schedule::deferred)
    return expect_agreement(model_of(random_factoring_model(0)));
  for (unsigned seed = 0; seed < random_model_count(GetParam().kind == Target::Kind::host ? 4 : 40);
       ++seed) {
    SCOPED_TRACE(random_factoring_model(seed));
    expect_agreement(model_of(random_factoring_model(seed)));
  }
}

TEST_P(Agreement, SharedProjections) {
  options.agents = 7;
  expect_agreement(model_of(R"json(
    "populations": {"a": {"size": 70, "state": {"x": 0}}, "b": {"size": 83, "state": {"y": 0}},
                    "one": {"size": 1, "state": {"y": 1}}},
    "projections": {
      "B": {"from": "one", "to": "b", "weight": "normal() / 9", "shared": true},
      "F": {"from": "a", "to": "b", "weight": "normal() / 9", "shared": true},
      "R": {"from": "b", "to": "b", "weight": "normal() / 20", "shared": true, "connect": {"all": true, "self": false}},
      "W": {"from": "a", "to": "b", "weight": "F / 2"}
    },
    "step": ["a.x = relu(normal() + F.T @ b.y / 4)", "b.y = tanh(F @ a.x - R @ b.y + W @ a.x + abs(B) @ one.y)",
             {"repeat": 3, "until": "uniform() < 0.5", "do": ["b.y = tanh(b.y + R @ b.y)"]},
             "W += 0.01 * (post.y * pre.x * F - W)"],
    "protocol": [{"name": "run", "steps": 20}],
    "record": {"y": {"of": "b.y"}, "R": {"of": "R", "at": "end"}})json"));
}

TEST_P(Agreement, EveryExpression) {
  expect_agreement(read_model(source_file("tests/models/expressions.json")));
}

TEST_P(Agreement, EveryProtocolFeature) {
  expect_agreement(read_model(source_file("tests/models/protocol.json")));
}

TEST_P(Agreement, Lateral) {
  expect_agreement(read_model("lateral", {{"inputs", "37"}, {"units", "101"}, {"length", "300"}}));
}

TEST_P(Agreement, PatternSeparation) {
  expect_agreement(read_model("pattern-separation",
                              {{"days", "2"}, {"visit_length", "4 s"}, {"alpha_ff", "0.002"}}));
}

TEST_P(Agreement, DecaysOfZeroAndBelow) {
  expect_agreement(model_of(R"json(
    "populations": {"a": {"size": 19, "state": {"x": 0, "y": 0}}},
    "projections": {
      "W": {"from": "a", "to": "a", "weight": "normal()", "connect": {"all": true, "self": false}},
      "V": {"from": "a", "to": "a", "weight": "normal()"}
    },
    "step": ["a.x = normal()", "a.y = tanh(0.1 * (W @ a.x + W.T @ a.x + V @ a.x + V.T @ a.x))",
             "W = (step % 23 - 11) / 11 * W + post.y * pre.x", "V = post((index + step) % 21 - 10) / 10 * V - post.y * pre.x"],
    "protocol": [{"name": "run", "steps": 70}],
    "record": {"y": {"of": "a.y"}, "W": {"of": "W"}, "V": {"of": "V"}})json"));
}

// More units than a CPU tile, a block's threads or a sweep's lanes take at once.
TEST_P(Agreement, WidePopulations) {
  const char* units = options.schedule == Schedule::resident ? "301" : "1100";
  expect_agreement(model_of(R"json(
    "parameters": {"units": 1},
    "populations": {"a": {"size": "units", "state": {"x": 0}}, "b": {"size": 3, "state": {"y": 0}}},
    "projections": {"W": {"from": "a", "to": "b", "weight": "normal() / 30"}, "B": {"from": "b", "to": "a", "weight": "normal()"}},
    "step": ["a.x = tanh(normal() + B @ b.y) - mean(a.x)", "b.y = tanh(W @ a.x / 4 + B.T @ a.x / 1000)",
             "W += 0.01 * (post.y * pre.x - W)", "B += 0.01 * post.x * (pre.y - post.x * B)"],
    "protocol": [{"name": "run", "steps": 20}],
    "record": {"x": {"of": "cumsum(a.x)", "units": ["units - 100", "units - 1"]}, "B": {"of": "B", "at": "end"}, "W": {"of": "W", "at": "end"}})json",
                            {{"units", units}}));
}

TEST(InstructionSets, AllAgreeWithTheReference) {
  for (const std::string& set : cpu::instruction_sets()) {
    for (const char* name : {"tests/models/expressions.json", "tests/models/protocol.json"}) {
      for (const auto& [precision, tolerance] :
           {std::pair{Precision::f32, 1e-4}, {Precision::f64, 1e-11}}) {
        const RunSettings options{{.precision = precision, .schedule = Schedule::deferred},
                                  {.instruction_set = set}};
        EXPECT_LE(compare_with_reference(read_model(source_file(name)), options).error, tolerance)
            << set << ' ' << name;
      }
    }
  }
}

TEST(AnySize, AgreesWithTheReference) {
  EXPECT_TRUE(rc::check([] {
    const auto size = [](int most) {
      return std::to_string(*rc::gen::resize(100, rc::gen::inRange(1, most)));
    };
    const CheckedModel model =
        read_model("lateral", {{"inputs", size(300)}, {"units", size(150)}, {"length", size(40)}});
    RC_ASSERT(compare_with_reference(model, {.precision = Precision::f64}).error <= 1e-11);
  }));
}

}  // namespace
}  // namespace hebbly::testing

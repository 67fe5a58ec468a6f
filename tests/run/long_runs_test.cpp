// Checkpoints, saved states, several GPUs and simulations, against a plain unbroken run.
#include <fstream>
#include <numeric>
#include <random>

#include "engine/run/checkpoint.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/host_device.hpp"

namespace hebbly::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::NanSensitiveDoubleEq;
using ::testing::Pointwise;

class LongRuns : public OnEveryTarget {
 protected:
  void SetUp() override {
    OnEveryTarget::SetUp();
    if (options.gpu && options.precision == Precision::f32) GTEST_SKIP() << "float64 does the same";
  }
  [[nodiscard]] double tolerance() const {
    return options.precision == Precision::f32 ? 1e-4 : 1e-10;
  }
};
HEBBLY_ON_EVERY_TARGET(LongRuns);

CheckedModel learner(const std::vector<Sweep>& sweeps = {}) {
  return model_of(R"json(
    "parameters": {"eta": 0.01},
    "populations": {"a": {"size": 9, "state": {"x": 0}}, "b": {"size": 19, "state": {"y": 0, "spike": false}}},
    "projections": {"W": {"from": "a", "to": "b", "weight": "normal() / 3"},
                    "S": {"from": "b", "to": "b", "weight": "uniform() / 9", "connect": {"probability": 0.4}, "use": "stdp", "with": {"high": 0.1}}},
    "step": ["a.x = normal()", "b.y = tanh(W @ a.x + S @ b.spike)", "b.spike = b.y > 0.5 && since(b.spike) > 2 ms",
             "W += eta * (post.y * pre.x - W)", "S"],
    "protocol": [{"name": "train", "repeat": 3, "steps": 23}, {"name": "test", "steps": 41}],
    "record": {"y": {"of": "b.y", "during": "test"}, "W": {"of": "W", "at": "end"}, "S": {"of": "S", "at": "end"},
               "spikes": {"of": "b.spike"}, "mean": {"of": "mean(b.y)", "every": "7 ms", "mean": true}})json",
                  {}, sweeps);
}

void expect_same_bits(const Result& found, const Result& expected) {
  for (const char* name : {"y", "W", "S", "S/source", "mean", "mean/time", "agents/steps_done"})
    EXPECT_THAT(found.read(name).values,
                Pointwise(NanSensitiveDoubleEq(), expected.read(name).values))
        << name;
  EXPECT_THAT(found.read("spikes/time").values,
              ::testing::UnorderedElementsAreArray(expected.read("spikes/time").values));
}

TEST_P(LongRuns, ARunThatIsStoppedAgainAndAgainEndsWithTheSameBits) {
  const Outcome whole = simulate(learner(), options);
  options.out = scratch_file("broken.h5");
  options.resume = true;
  int stops = 0;
  for (bool is_over = false; !is_over; ++stops) {
    int segments = 0;
    options.progress = [&](double /*done*/) { return ++segments < 1 + stops % 2; };
    is_over = run(learner(), options).ok();
  }
  EXPECT_GT(stops, 5);
  EXPECT_EQ(Result(options.out).read("W").values, whole["W"]);
  expect_same_bits(Result(options.out), whole.result);
  EXPECT_FALSE(std::filesystem::exists(Journal::get_directory(options.out)));
}

TEST_P(LongRuns, ASavedStateGoesOnAsTheRunWouldOnEitherDevice) {
  const Outcome whole = simulate(learner(), options);
  const RunSettings on_cpu{
      {.agents = options.agents, .seed = options.seed, .precision = options.precision}, {}};
  for (auto [first, second] : {std::pair{options, on_cpu}, {on_cpu, options}}) {
    first.until = second.from = "test";
    second.load_state = first.save_state = scratch_file("state.h5");
    simulate(learner(), first);
    const Outcome rest = simulate(learner(), second);
    EXPECT_EQ(rest["y/time"], whole["y/time"]);
    for (const char* name : {"y", "W", "S"})
      EXPECT_THAT(rest[name],
                  Pointwise(::testing::NanSensitiveDoubleNear(tolerance()), whole[name]))
          << name;
  }
}

TEST_P(LongRuns, ASimulationShowsTheTrueValuesAndTakesNewOnes) {
  if (options.schedule == Schedule::deferred) GTEST_SKIP() << "a simulation is never deferred";
  const Outcome whole = simulate(learner(), options);
  options.out = scratch_file("steps.h5");
  Simulation untouched(learner(), options);
  while (!untouched.is_over()) {
    untouched.write("W", untouched.read("W").values);
    untouched.advance(13);
  }
  EXPECT_EQ(untouched.step(), 110);
  EXPECT_THAT(untouched.read("W").values, Pointwise(DoubleNear(tolerance()), whole["W"]));
  EXPECT_TRUE(untouched.finish().ok());

  options.out = scratch_file("written.h5");
  Simulation written(learner(), options);
  written.advance(5);
  written.write("eta", std::vector{0.0, 0.0});
  Array weights = written.read("W");
  std::iota(weights.values.begin(), weights.values.end(), 0);
  written.write("W", weights.values);
  written.advance(1000);
  EXPECT_TRUE(written.finish().ok());
  EXPECT_THAT(Result(options.out).read("W").values,
              Pointwise(DoubleNear(tolerance()), weights.values));
}

TEST(Simulations, RecordTheSameHoweverTheirStepsAreGrouped) {
  RunSettings options{{.agents = 3, .device = DeviceKind::cpu, .schedule = Schedule::streaming},
                      {}};
  options.out = scratch_file("whole.h5");
  Simulation whole(learner(), options);
  whole.advance(1000);
  ASSERT_TRUE(whole.finish().ok());
  const Result expected(options.out);
  for (const i64 steps : {1, 4}) {
    options.out = scratch_file("stepped.h5");
    Simulation stepped(learner(), options);
    while (!stepped.is_over()) stepped.advance(steps);
    ASSERT_TRUE(stepped.finish().ok());
    expect_same_bits(Result(options.out), expected);
  }
}

TEST(SeveralGpus, GiveTheAgentsOfOne) {
  const CheckedModel model = learner({{"eta", {"0.01", "0.05"}}});
  RunSettings options{{.agents = 2, .precision = Precision::f64, .schedule = Schedule::streaming},
                      {.gpu = std::make_shared<HostDevice>()}};
  const Outcome one = simulate(model, options);
  options.device = DeviceKind::all_gpus;
  options.gpus = {options.gpu, std::make_shared<HostDevice>(), std::make_shared<HostDevice>()};
  expect_same_bits(simulate(model, options).result, one.result);
  for (const auto& gpu : options.gpus) EXPECT_GT(dynamic_cast<const HostDevice&>(*gpu).launches, 0);
}

TEST(Checkpoints, AreRefusedIfAnyByteIsWrongOrTheRunIsAnother) {
  RunSettings options{{.out = scratch_file("run.h5"), .checkpoint_seconds = 1e-9}, {}};
  options.progress = [](double done) { return done < 0.1; };
  ASSERT_FALSE(run(learner(), options).ok());
  EXPECT_THAT(get_error_message([&] { std::ignore = run(learner(), options); }),
              HasSubstr("--resume"));
  options.resume = true;
  EXPECT_THAT(get_error_message([&] { std::ignore = run(learner({{"eta", {"0.01"}}}), options); }),
              HasSubstr("--sweep"));
  EXPECT_THAT(get_error_message([&] { std::ignore = run(read_model("lateral"), options); }),
              HasSubstr("model"));
  std::mt19937_64 bits(3);
  for (int left = 40; left > 0; --left) {
    const auto path =
        Journal::get_directory(options.out) / (left % 2 == 0 ? "0.state" : "0.journal");
    const auto position = std::streamoff(bits() % std::filesystem::file_size(path));
    const auto flip = [&] {
      std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
      const int byte = file.seekg(position).get();
      file.seekp(position).put(char(byte ^ 0x10));
    };
    flip();
    EXPECT_THAT(get_error_message([&] { std::ignore = run(learner(), options); }),
                HasSubstr("damaged"));
    flip();
  }
  options.progress = {};
  EXPECT_TRUE(run(learner(), options).ok());
}

}  // namespace
}  // namespace hebbly::testing

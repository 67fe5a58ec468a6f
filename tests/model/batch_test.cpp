// A batch against the same model that takes its samples one by one.
#include <fmt/format.h>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

class Batch : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(Batch);

// `n` is the sample's number.
CheckedModel network(const std::string& step, const std::string& phase, const std::string& loss) {
  return model_of(fmt::format(R"json(
    "state": {{"n": 0, "k": 0, "guess": 0, "total": 0}},
    "data": {{"inputs": {{"rows": 30, "columns": 19, "value": "normal()"}}, "labels": {{"rows": 30, "columns": 1, "value": "randint(5)"}}}},
    "populations": {{"a": {{"size": 19, "state": {{"x": 0}}}},
                    "h": {{"size": 70, "state": {{"y": 0, "error": 0, "bias": {{"value": 0.1, "batched": false}}, "change": 0}}}},
                    "o": {{"size": 5, "state": {{"y": 0, "error": 0}}}}}},
    "projections": {{"W": {{"from": "a", "to": "h", "weight": "normal() / 4", "state": {{"change": 0}}}},
                    "V": {{"from": "h", "to": "o", "weight": "normal() / 8", "state": {{"change": 0}}}},
                    "F": {{"from": "a", "to": "o", "weight": "normal() / 8", "shared": true}}}},
    "blocks": {{"respond": ["k = permuted(7 * step + n, 30)", "a.x = inputs[k]", "h.y = tanh(W @ a.x + h.bias)",
                           "o.y = exp(V @ h.y + F @ a.x)", "o.y /= sum(o.y)", "o.error = -o.y", "o.error[labels[k]] += 1",
                           "h.error = (1 - h.y^2) * (V.T @ o.error) + 0.01 * cumsum(h.y) / norm(h.y)",
                           "guess = argmax(o.y) + mean(h.y, h.y > 0) + min_of(F.T @ o.y) - log(o.y[labels[k]])"]}},
    "step": [{}], "protocol": [{{"name": "train", "steps": 12 {}}}],
    "record": {{"W": {{"of": "W", "at": "end"}}, "V": {{"of": "V", "at": "end"}}, "bias": {{"of": "h.bias"}}, "loss": {{"of": "{}"}}}})json",
                              step, phase, loss));
}

TEST_P(Batch, LearnsAsALoopOverItsSamplesDoes) {
  if (options.schedule == Schedule::resident) GTEST_SKIP() << "matrix products are never resident";
  const Outcome batched = simulate(network(R"j("n = sample", "respond",
      "W += 0.5 * batch_mean(post.error * (pre.x - 0.1 * post.y * W))", "V += batch_mean(abs(V) * (post.error * pre.y))",
      "h.bias += batch_mean(h.error)")j",
                                           R"(, "batch": 7)", "guess^2"),
                                   options);
  const Outcome looped =
      simulate(network(R"j("n = 0", "total = 0", "W.change = 0", "V.change = 0", "h.change = 0",
      {"repeat": 7, "do": ["respond", "W.change += post.error * (pre.x - 0.1 * post.y * W)",
                           "V.change += abs(V) * post.error * pre.y", "h.change += h.error", "total += guess^2", "n += 1"]},
      "W += 0.5 * W.change / 7", "V += V.change / 7", "h.bias += h.change / 7")j",
                       "", "total / 7"),
               {{.agents = options.agents, .seed = options.seed, .precision = Precision::f64}, {}});
  for (const char* record : {"W", "V", "bias", "loss"}) {
    EXPECT_THAT(
        batched[record],
        Pointwise(DoubleNear(options.precision == Precision::f32 ? 1e-4 : 1e-11), looped[record]))
        << record;
  }
}

// The CPU transposes the batch instead of a large matrix, unless the batch is mostly padding.
TEST(LargeBatch, TransposedProductsAgreeWithTheReference) {
  for (const int samples : {7, 13, 16, 30, 64}) {
    const CheckedModel model = model_of(fmt::format(R"json(
      "populations": {{"a": {{"size": 259, "state": {{"x": 0}}}}, "b": {{"size": 301, "state": {{"y": 0}}}}}},
      "projections": {{"W": {{"from": "a", "to": "b", "weight": "normal() * bernoulli(0.5)"}}}},
      "step": ["b.y = normal()", "a.x = W.T @ b.y * (1 + sample)"],
      "protocol": [{{"name": "run", "steps": 1, "batch": {}}}], "record": {{"x": {{"of": "a.x"}}}})json",
                                                    samples));
    EXPECT_LT(compare_with_reference(model, RunOptions{}).error, 1e-5) << samples;
    EXPECT_LT(compare_with_reference(model, RunOptions{.precision = Precision::f64}).error, 1e-12)
        << samples;
  }
}

TEST_P(Batch, PlainDescentAddsToTheWeightsOnlyWhereItsConditionHolds) {
  if (options.schedule == Schedule::resident) GTEST_SKIP() << "matrix products are never resident";
  options.agents = 2;
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 2, "state": {"x": 0}}},
    "projections": {"W": {"from": "p", "to": "p", "weight": 1, "connect": {"all": true, "self": false}},
                    "V": {"from": "p", "to": "p", "weight": 1}},
    "step": ["p.x = sample + index", "W -= batch_mean(post.x * pre.x - 2 * post(p.x^2) * pre.x) / 4",
             {"if": "agent == 1", "do": ["V += 3 * batch_mean(post.x * pre.x)"]}],
    "protocol": [{"name": "train", "steps": 2, "batch": 2}],
    "record": {"W": {"of": "W", "at": "end"}, "V": {"of": "sum(V)", "at": "end"}})json"),
                                   options);
  EXPECT_THAT(outcome["W"], ElementsAre(0, 1.5, 2.5, 0, 0, 1.5, 2.5, 0));
  EXPECT_THAT(outcome["V"], ElementsAre(4, 34));
}

TEST_P(Batch, ASampleThatIsNotFiniteIsFoundInAnyPlace) {
  options.agents = 6;
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 19, "state": {"x": 0}}},
    "step": ["p.x = 1 / (index != 18 * (agent % 2) + (agent > 3) * 19 || sample != 36 * (agent > 1))",
             "p.x = abs(p.x)"],
    "protocol": [{"name": "many", "steps": 1, "batch": 37}])json"),
                                   options);
  ASSERT_EQ(outcome.report.faults.size(), 4);
  EXPECT_EQ(outcome.report.faults.back().agent, 3);
}

TEST_P(Batch, SamplesDrawApartAndEndAsTheirMean) {
  options.agents = 1;
  const Outcome outcome = simulate(model_of(R"json(
    "state": {"s": 10, "common": {"value": 0, "batched": false}}, "populations": {"p": {"size": 3, "state": {"x": 0}}},
    "step": ["s += sample", "p.x = normal()", "common = normal()"],
    "protocol": [{"name": "many", "steps": 2, "batch": 61}, {"name": "one", "steps": 1}],
    "record": {"s": {"of": "s"}, "spread": {"of": "mean(batch_mean(p.x^2) - batch_mean(p.x)^2)"},
               "none": {"of": "batch_mean(common^2) - batch_mean(common)^2"}})json"),
                                   options);
  EXPECT_THAT(outcome["s"], ElementsAre(40, 70, 70));
  EXPECT_THAT(outcome["spread"],
              ElementsAre(DoubleNear(1, 0.35), DoubleNear(1, 0.35), DoubleNear(0, 1e-6)));
  EXPECT_THAT(outcome["none"], ::testing::Each(DoubleNear(0, 1e-15)));
}

TEST(Batches, MistakesAreNamed) {
  for (const auto& [statement, problem] :
       {std::pair{R"("W += post.y * pre.x")", "W is the same for the whole batch"},
        {R"("h.bias += h.y")", "h.bias is the same for the whole batch"},
        {R"({"if": "k > 0", "do": []})", "a condition or a count is the same"},
        {R"j("W += batch_mean(tanh(post.y * pre.x))")j", "sums of post * pre"},
        {R"j("h.y = abs(W) @ a.x")j", "synapses of its own"}}) {
    EXPECT_THAT(get_error_message([text = statement] {
                  network(fmt::format(R"("n = sample", "respond", {})", text), R"(, "batch": 2)",
                          "0");
                }),
                HasSubstr(problem));
  }
}

}  // namespace
}  // namespace hebbly::testing

// Each way to connect, against the statistics that define it.
#include <fmt/format.h>
#include <rapidcheck.h>

#include <cmath>

#include "kernels/common/wiring.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

CheckedModel joined(i64 sources, i64 targets, const std::string& projection) {
  return model_of(fmt::format(
      R"json(
    "populations": {{"a": {{"size": {}, "state": {{"x": 0}}}}, "b": {{"size": {}}}}},
    "projections": {{"W": {{"from": "a", "to": "b", {} {}}}}},
    "protocol": [{{"name": "run", "steps": 1}}], "record": {{"W": {{"of": "W", "at": "end"}}}})json",
      sources, targets, projection.contains("weight") ? "" : R"("weight": 1,)", projection));
}

struct Tally {
  std::vector<int> from, to;
  std::map<std::pair<int, int>, int> pairs;  // by source and target
  int total = 0, on_diagonal = 0;
};

Tally tally(int sources, int targets, const std::string& connect, i64 agents = 1) {
  const Outcome outcome =
      simulate(joined(sources, targets, "\"connect\": " + connect), {.agents = agents});
  const std::vector<double> from = outcome["W/source"];
  const std::vector<double> to = outcome["W/target"];
  const std::vector<double> weights = outcome["W"];
  Tally found{std::vector<int>(sources), std::vector<int>(targets)};
  for (size_t k = 0; k < from.size(); ++k) {
    EXPECT_EQ(from[k] < 0, std::isnan(weights[k]));
    if (from[k] < 0) continue;
    ++found.from.at(size_t(from[k]));
    ++found.to.at(size_t(to[k]));
    ++found.pairs[{from[k], to[k]}];
    ++found.total;
    found.on_diagonal += int(from[k] == to[k]);
  }
  return found;
}

TEST(Connect, FixedCountsAreExactAndDistinct) {
  EXPECT_TRUE(rc::check([] {
    const int units = *rc::gen::inRange(2, 40);
    const int degree = *rc::gen::resize(100, rc::gen::inRange(0, units));
    for (const std::string rule : {"in_degree", "out_degree", "total"}) {
      const Tally found = tally(units, units,
                                fmt::format(R"({{"{}": {}, "self": false}})", rule,
                                            rule == "total" ? degree * units : degree));
      RC_ASSERT(std::ssize(found.pairs) == degree * units && found.total == degree * units &&
                found.on_diagonal == 0);
      RC_ASSERT(rule == "total" ||
                (rule == "in_degree" ? found.to : found.from) == std::vector(units, degree));
    }
  }));
}

// Over many agents, the count of each pair is binomial, or Poisson with replacement.
TEST(Connect, EveryPairIsEquallyLikely) {
  constexpr int kAgents = 2000;
  for (const std::string connect :
       {R"({"probability": 0.2})", R"({"in_degree": 2})", R"({"out_degree": 3})",
        R"({"total": 30})", R"({"in_degree": 2, "multiple": true})",
        R"({"total": 30, "multiple": true})"}) {
    const bool multiple = connect.contains("multiple");
    const Tally found = tally(10, 15, connect, kAgents);
    double chi_square = 0;
    for (const auto& [pair, count] : found.pairs)
      chi_square += std::pow(count - 0.2 * kAgents, 2) / (0.2 * kAgents * (multiple ? 1 : 0.8));
    EXPECT_EQ(found.pairs.size(), 150) << connect;
    EXPECT_NEAR(chi_square, 147, 3.5 * std::sqrt(2 * 150)) << connect;
  }
}

TEST(Connect, TheShortcutGivesTheGapsThatAGpuFinds) {
  for (const double chance : {1e-7, 1.01e-4, 3e-3, 0.1, 0.5, 0.999, 1.0}) {
    const Gaps gaps(chance);
    for (u64 k = 0; k < 200000; ++k) {
      const u64 bits = split_mix(5, k) >> (k % 4 == 0 ? k / 4 % 40 : 0);
      ASSERT_EQ(gaps.draw(bits), gaps.search(bits)) << chance << " " << bits;
    }
  }
}

TEST(Connect, AGraphIsTheSameOnAnyNumberOfThreads) {
  for (const std::string rule : {R"("probability": 0.1)", R"("in_degree": 300)",
                                 R"("out_degree": 300)", R"("total": 700000, "multiple": true)"}) {
    const CheckedModel model =
        joined(2500, 3100, R"j("weight": "normal()", "connect": {)j" + rule + "}");
    const Outcome one = simulate(model, {.threads = 1});
    const Outcome three = simulate(model, {.threads = 3});
    for (const char* name : {"W/source", "W/target"}) EXPECT_TRUE(one[name] == three[name]) << rule;
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    EXPECT_TRUE(std::ranges::equal(one["W"], three["W"], same)) << rule;
  }
}

TEST(Connect, AProbabilityMayDependOnBothEnds) {
  const Tally found =
      tally(3000, 3000, R"j({"probability": "0.8 * exp(-abs(pre(index) - post(index)) / 5)"})j");
  std::array<double, 12> at_distance{};
  for (const auto& [pair, count] : found.pairs) {
    if (const size_t distance = pair.first - pair.second; distance < at_distance.size())
      at_distance.at(distance) += count;
  }
  for (size_t distance = 0; distance < at_distance.size(); ++distance)
    EXPECT_NEAR(at_distance.at(distance) / 3000, 0.8 * std::exp(-double(distance) / 5), 0.03);
}

TEST(Connect, RoomAndWorkFollowTheSynapsesAndNotThePairs) {
  const Report report =
      simulate(joined(1000000, 1000000, R"("connect": {"probability": 1e-7})")).report;
  EXPECT_NEAR(double(report.forecast.synapses), 1e5, 4 * std::sqrt(1e5));
  EXPECT_LT(report.forecast.memory_bytes, 16 << 20);
  EXPECT_THAT(tally(5, 5, R"("one_to_one")").to, Each(1));
}

TEST(Connect, AFileGivesTheSamePairsHoweverItWasSaved) {
  for (const char* text :
       {"2,0,0.5,3\n0,1,0.25,1\n2,0,-1,2\n",
        "My graph\n\nPost;Weight;PRE;delay\r\n0;0,5;2;3\r\n1;0,25;0;1\r\n0;-1;2;2\r\n"}) {
    write_file("pairs.csv", text);
    const Outcome outcome = simulate(joined(
        3, 2, R"j("connect": "pairs.csv", "weight": "column(2)", "delay": "column(3) * 1 ms")j"));
    EXPECT_THAT(outcome["W/source"], ElementsAre(0, 2, 2));
    EXPECT_THAT(outcome["W/target"], ElementsAre(1, 0, 0));
    EXPECT_THAT(outcome["W/delay"], ElementsAre(0.001, 0.002, 0.003));
    EXPECT_THAT(outcome["W"], ElementsAre(0.25, -1, 0.5));
  }
}

TEST(Connect, MistakesAreNamed) {
  write_file("ones.csv", "1,1\n3,2\n");
  write_file("names.csv", "a,b\n0,0\n");
  for (const auto& [projection, problem] : std::vector<std::pair<std::string, std::string>>{
           {R"("connect": "random")", "unknown way to connect"},
           {R"("connect": "one_to_one")", "cannot join 3 units to 2"},
           {R"("connect": {"in_degree": 4})", "only 3 to choose from"},
           {R"("connect": {"in_degree": 1, "total": 1})", "two ways"},
           {R"("connect": {"probability": 20})", "not a probability"},
           {R"("connect": {"probability": 0.1, "multiple": true})", "fixed number"},
           {R"("connect": {"in_degree": 4e9, "multiple": true})", "limit"},
           {R"("connect": "ones.csv")", "row 2 of the numbers has the source 3"},
           {R"("connect": "names.csv")", "which of the columns a, b"},
           {R"("delay": "1.1 ms")", "delay 1.1 ms is not a multiple of dt = 1 ms: it is 1.1 steps"},
           {R"("delay": "1 h")", "limit"},
           {R"j("delay": "poisson(3) * dt")j", "Bound it"},
           {R"j("weight": "cumsum(normal())", "connect": {"total": 1})j", "sparse"}}) {
    EXPECT_THAT(get_error_message([&, text = projection] { joined(3, 2, text); }),
                HasSubstr(problem));
  }
  EXPECT_THAT(simulate(joined(30, 2, R"j("delay": "normal() * dt")j")).report.faults.at(0).message,
              HasSubstr("projections.W.delay: a delay is negative"));
}

}  // namespace
}  // namespace hebbly::testing

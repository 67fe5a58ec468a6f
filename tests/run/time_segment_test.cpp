// The layout of a time segment's samples.
#include "engine/run/time_segment.hpp"

#include "engine/backend/cuda/program.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

// The agents' samples lie end to end, and each agent's float64 samples are read in place.
TEST(TimeSegments, AnAgentsSamplesEndAtAMultipleOfEightBytes) {
  const CheckedModel model = model_of(R"json(
    "populations": {"a": {"size": 3, "state": {"x": 1}}}, "protocol": [{"name": "run", "steps": 1}],
    "record": {"clock": {"of": "t"}, "x": {"of": "a.x"}})json");
  const CompiledPlan compiled = compile_model(model, {cuda::Limits{}}, {});
  const cuda::Program program(compiled.plan, compiled.config, compiled.stages);
  std::vector<i64> byte_counts;
  for_each_segment(model, compiled.plan, program.layout, 0, 1024,
                   std::vector<i64>(model.steps.size(), 10), 0, [&](const TimeSegment& segment) {
                     if (segment.sample_bytes > 0) byte_counts.push_back(segment.sample_bytes);
                     return 10;
                   });
  EXPECT_THAT(byte_counts, ::testing::ElementsAre(8 + 16));
}

}  // namespace
}  // namespace hebbly::testing

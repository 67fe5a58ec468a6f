// hebbly reproduce.
#include <nlohmann/json.hpp>

#include <algorithm>

#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

struct StudyRequest {
  std::string study;
  bool json = false;
  bool skips_figure = false;
  StudyOptions options;
};

nlohmann::ordered_json json_of(const std::vector<Finding>& findings, const std::string& kind) {
  auto list = nlohmann::ordered_json::array();
  for (const auto& [text, value, interval, holds] : findings) {
    list.push_back({{kind, text}, {"value", value}, {"interval", {interval.low, interval.high}}});
    if (kind == "claim") list.back()["holds"] = holds;
  }
  return list;
}

void print(const char* heading, const std::vector<Finding>& findings, bool are_claims) {
  fmt::print("{}\n", heading);
  for (const auto& [text, value, interval, holds] : findings) {
    fmt::print("  {:<5} {:7.3f} ({:.3f} to {:.3f})  {}\n",
               !are_claims ? ""
               : holds     ? "holds"
                           : "FAILS",
               value, interval.low, interval.high, text);
  }
}

int reproduce(StudyRequest& request) {
  ProgressBar bar;
  std::string device;
  request.options.starting = [&](const std::string& name, const Forecast& forecast) {
    bar.finish();
    bar = {};
    device = forecast.description.device;
    fmt::print(stderr, "{}: {} agents for {} steps on {}\n", name, forecast.agents, forecast.steps,
               device);
  };
  request.options.run.progress = [&](double done) {
    bar.show(done);
    return true;
  };
  if (request.options.out.empty()) request.options.out = get_default_directory(request.study);
  const Findings findings = hebbly::reproduce(request.study, request.options);
  bar.finish();
  if (request.json) {
    fmt::print("{}\n", dump({{"study", request.study},
                             {"device", device},
                             {"seed", request.options.run.seed},
                             {"claims", json_of(findings.claims, "claim")},
                             {"caveats", json_of(findings.caveats, "caveat")},
                             {"figures", json_of(findings.figures, "figure")}}));
  } else {
    print("Claims, with the mean over agents and its 95% interval:", findings.claims, true);
    print("\nWhat does not hold, or holds only under a condition:", findings.caveats, false);
    if (!findings.figures.empty()) print("\nFor comparison:", findings.figures, false);
  }
  if (!request.skips_figure) draw(request.options.out, request.options.out / "panels.png");
  return std::ranges::all_of(findings.claims, &Finding::holds) ? 0 : kFailure;
}

}  // namespace

void add_reproduce(CLI::App& app, int& status) {
  const auto request = std::make_shared<StudyRequest>();
  StudyOptions& options = request->options;
  CLI::App* command =
      app.add_subcommand("reproduce", "Run a paper's conditions, and test its claims");
  command->add_option("study", request->study, "A study that hebbly list shows")->required();
  command->add_flag("--quick", options.quick, "Take under a minute on 2 cores, with smaller runs");
  add_integer(*command, "--agents", options.agents,
              "Agents in each condition (default: the study's own)");
  command->get_option("--agents")->check(CLI::PositiveNumber);
  command->add_option("--out", options.out, "A directory for the results (default: STUDY-results)");
  command->add_flag("--force", options.run.force, "Replace the results that are in that directory");
  command->add_flag("--no-figure", request->skips_figure, "Do not draw the paper's panels");
  add_run_options(*command, options.run);
  add_json_flag(*command, request->json);
  command->callback([request, &status] { status = reproduce(*request); });
}

}  // namespace hebbly::cli

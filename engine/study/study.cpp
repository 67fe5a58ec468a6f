#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "engine/io/csv_writer.hpp"
#include "engine/model/declarations.hpp"
#include "engine/model/read_model.hpp"
#include "engine/run/runner.hpp"
#include "engine/study/experiment.hpp"

namespace hebbly {
namespace {

using Rows = nlohmann::ordered_json;

void save_rows(const Rows& rows, const std::filesystem::path& path) {
  if (!(std::ofstream(path) << csv_of(rows) << std::flush))
    throw std::runtime_error(path.string() + " could not be written");
}

// One row for each agent and sample of the scalar records that have a plain time axis.
Rows tidy_rows(const Result& result, const CheckedModel& model) {
  Rows rows = Rows::array();
  const std::vector<double> numbers = result.read("agents/number").values;
  Rows agents(numbers.size(), Rows::object());
  for (const SweptParameter& swept : model.swept) {
    const std::string& name = swept.given.name;
    const std::vector<double> values = result.read("agents/" + name).values;
    for (size_t row = 0; row < values.size(); ++row) agents[row][name] = values[row];
  }
  for (const std::string& record : result.records()) {
    if (!result.has(record + "/value") || result.describe(record).axes.back() != "time") continue;
    const Array values = result.read(record);
    const std::vector<double> times = result.read(record + "/time").values;
    for (size_t k = 0; k < values.values.size(); ++k) {
      rows.push_back(agents[k / times.size()]);
      rows.back().update({{"agent", i64(numbers[k / times.size()])},
                          {"record", record},
                          {"sample", k % times.size()},
                          {"time", times[k % times.size()]},
                          {"value", values.values[k]}});
    }
  }
  return rows;
}

Finding finding_of(const std::string& text, const Series& values) {
  return {text, mean(values), bootstrap_interval(values)};
}

}  // namespace

Series Experiment::at(const std::string& record, i64 condition, i64 sample) const {
  const i64 index = sample < 0 ? result_.describe(record).shape.at(1) + sample : sample;
  return {result_.read(record, {condition * agents_, index}, {agents_, 1}).values.data(),
          size_t(agents_)};
}

Series Experiment::each(i64 condition, const std::function<double(i64)>& measure) const {
  Series values(agents_);
  for (i64 agent = 0; agent < agents_; ++agent)
    values[agent] = measure(condition * agents_ + agent);
  return values;
}

Array Experiment::of_agent(const std::string& record, i64 row) const {
  std::vector<i64> count = result_.describe(record).shape;
  std::vector<i64> start(count.size());
  start[0] = row;
  count[0] = 1;
  Array array = result_.read(record, start, count);
  array.axes.erase(array.axes.begin());
  array.shape.erase(array.shape.begin());
  return array;
}

Experiment Study::run(const std::string& name, i64 agents, const std::vector<Setting>& settings,
                      const std::vector<Sweep>& sweeps) {
  return run_model(name, agents, load_built_in(model_, settings, sweeps));
}

Experiment Study::run_model(const std::string& name, i64 agents, const CheckedModel& model,
                            std::optional<Precision> precision) {
  RunOptions options = options_.run;
  options.precision = precision.value_or(options.precision);
  options.agents = options_.agents > 0 ? options_.agents : agents;
  options.out = options_.out / (name + ".h5");
  Runner planned(model, {options, {}});
  if (options_.starting) options_.starting(name, planned.forecast());
  const Report report = planned.execute();
  if (!report.ok()) {
    throw std::runtime_error(report.faults.empty()
                                 ? fmt::format("{} is {}", options.out.string(), report.status())
                                 : report.faults.front().message);
  }
  const Result result(options.out);
  if (const Rows rows = tidy_rows(result, model); !rows.empty())
    save_rows(rows, options_.out / (name + ".csv"));
  return {result, options.agents, report.seconds.simulate};
}

void Study::save(const std::string& name,
                 const std::vector<std::pair<std::string, Series>>& columns) const {
  Rows rows(columns.at(0).second.size(), Rows::object());
  for (const auto& [heading, values] : columns) {
    for (size_t row = 0; row < values.size(); ++row) rows[row][heading] = values[row];
  }
  save_rows(rows, options_.out / (name + ".csv"));
}

void Study::claim_above(const std::string& text, const Series& values, double bound) {
  Finding& claim = findings.claims.emplace_back(finding_of(text, values));
  claim.holds = claim.interval.low > bound;
}

void Study::claim_below(const std::string& text, const Series& values, double bound) {
  Finding& claim = findings.claims.emplace_back(finding_of(text, values));
  claim.holds = claim.interval.high < bound;
}

void Study::caveat(const std::string& text, const Series& values) {
  findings.caveats.push_back(finding_of(text, values));
}

void Study::figure(const std::string& text, const Series& values) {
  findings.figures.push_back(finding_of(text, values));
}

CheckedModel load_built_in(const std::string& name, const std::vector<Setting>& settings,
                           const std::vector<Sweep>& sweeps) {
  return read_model(open_built_in_model(name), settings, sweeps);
}

Findings reproduce(const std::string& name, StudyOptions options) {
  namespace fs = std::filesystem;
  if (!studies().contains(name))
    SourceLocation{name, "", ""}.fail(fmt::format("unknown study \"{}\"", name),
                                      suggest(name, keys_of(studies()), ""));
  if (options.out.empty()) options.out = get_default_directory(name);
  const SourceLocation directory{options.out, "--out", ""};
  std::error_code error;
  fs::create_directories(options.out, error);
  if (error)
    directory.fail("the directory cannot be made: " + error.message(),
                   "Choose another with --out.");
  if (!options.run.force && !fs::is_empty(options.out))
    directory.fail("the directory is not empty",
                   "Choose another with --out, or replace its results with --force.");

  Study study(studies().at(name).model, options);
  studies().at(name).run(study);
  Rows rows;
  for (const auto& [kind, list] : {std::pair{"claim", &study.findings.claims},
                                   {"caveat", &study.findings.caveats},
                                   {"figure", &study.findings.figures}}) {
    const bool is_claim = list == &study.findings.claims;
    for (const auto& [text, value, interval, holds] : *list) {
      rows.push_back({{"kind", kind},
                      {"text", text},
                      {"value", value},
                      {"low", interval.low},
                      {"high", interval.high},
                      {"holds", is_claim ? Rows(holds) : Rows()}});
    }
  }
  save_rows(rows, options.out / "claims.csv");
  return study.findings;
}

}  // namespace hebbly

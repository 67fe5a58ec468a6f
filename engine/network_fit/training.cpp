#include "engine/network_fit/training.hpp"

#include <fmt/format.h>

#include <functional>
#include <thread>

#include "engine/io/npy_writer.hpp"
#include "engine/machine.hpp"
#include "engine/model/model.hpp"
#include "hebbly/result.hpp"

namespace hebbly::network_fit {
namespace {

// An epoch is `epoch_updates` updates, followed by a validation. After `max_stale_epochs` epochs
// with no new lowest validation loss, an agent stops.
constexpr const char* kTrainingDeclarations = R"json({
  "parameters": {"max_epochs": 300, "max_stale_epochs": 8},
  "state": {"loss": 0, "validation_loss": 0, "best_loss": 1e30, "best_update": 0, "stale_epochs": 0,
            "update_count": 0, "rate_scale": 1}
})json";

constexpr const char* kGradientDeclarations = R"json({
  "parameters": {"batch": 16, "scalar_rate": 0.1, "unit_rate": 0.03}
})json";

constexpr i64 kMaxValidationBatches = 16;
constexpr i64 kValidationBatch = 16;

// Of one weight of a dense network: each running agent has the weight, its gradient, the
// optimiser's moments and temporaries, and each fit has copies in the fitted model's table and
// projection.
constexpr double kTrainingBytesPerWeight = 32;
constexpr double kFittedBytesPerWeight = 24;

void check_dense_memory(const NetworkDocument& network, i64 unit_count, const RunOptions& run) {
  if (!network.root["projections"].contains("J")) return;
  const i64 threads = run.threads > 0 ? run.threads : std::thread::hardware_concurrency();
  const double bytes_per_weight = kTrainingBytesPerWeight * double(std::min(run.agents, threads)) +
                                  kFittedBytesPerWeight * double(run.agents);
  const auto available =
      double(std::min(available_memory(), run.memory_limit > 0 ? run.memory_limit : LLONG_MAX));
  const double required = bytes_per_weight * double(unit_count) * double(unit_count);
  if (required > available) {
    SourceLocation{network.name, "", ""}.fail(
        fmt::format("{} dense fits of {} units need {} of memory, and {} is available", run.agents,
                    unit_count, format_bytes(required), format_bytes(available)),
        fmt::format("At most {} units would fit. Use fewer units or agents, or a low-rank network.",
                    i64(std::sqrt(available / bytes_per_weight))));
  }
}

const Variable& find_variable(const Model& model, const std::string& name) {
  return *std::ranges::find(model.get_checked().variables, name, &Variable::name);
}

// The model that trains a network: the network, with a protocol and the optimiser's state.
class TrainingModel {
 public:
  TrainingModel(const NetworkDocument& network, const ScaledRecording& data,
                const NetworkFitOptions& options)
      : document_(network),
        checked_network_(load_model(network.get_source())),
        trained_(network.list_trained_variables()),
        data_(data),
        options_(options) {
    // The test frames are not in the table.
    document_.declare_frames(directory_.path, data.frames.leftCols(data.validation_end),
                             data.inputs.leftCols(data.validation_end));
    document_.declare(Document::parse(kTrainingDeclarations));
    // Errors one frame ahead identify weights best, and errors over the horizon give better
    // forecasts if the network is only an approximation. Only a long recording can identify the
    // weights.

    document_.declare({{"parameters",
                        {{"context_weight", std::min(get_frames_per_unit() / 2, 10.0)},
                         {"epoch_updates", std::clamp<i64>(data.training_end / 512, 10, 100)}}}});
    for (const std::string& name : trained_) {
      if (find_variable(checked_network_, name).shape.is_sparse())
        SourceLocation{network.name, "projections." + name, ""}.fail(
            "a sparse projection cannot be fitted", "Make it dense, and give a --mask.");
    }
  }

  void constrain_by_mask(const std::filesystem::path& mask) {
    const SourceLocation origin{mask, "--mask", ""};
    const Table table = read_table(mask, std::nullopt, origin);
    const i64 unit_count = data_.frames.rows();
    if (table.rows != unit_count || table.columns != unit_count)
      origin.fail(fmt::format("the mask is {} x {}, and the recording has {} units", table.rows,
                              table.columns, unit_count),
                  "Give it a row for each target and a column for each source.");
    if (!is_dense()) origin.fail("the network has no projection J", "Use a dense network.");
    document_.declare({{"data", {{"mask", std::filesystem::absolute(mask)}}}});
    constraints_.push_back("J = mask == 0 ? 0 : J");
  }

  // A low-rank weight has the sign of its source if V is not negative and U has that sign.
  void constrain_signs(const std::vector<float>& signs) {
    write_npy(directory_.path / "signs.npy", {std::ssize(signs)}, signs);
    document_.declare({{"data", {{"signs", directory_.path / "signs.npy"}}}});
    constraints_.push_back(
        fmt::format("{0} = pre(signs) * {0} < 0 ? 0 : {0}", is_dense() ? "J" : "U"));
    if (!is_dense()) constraints_.push_back("V = relu(V)");
  }

  void add_protocol() {
    Document save = {"best_loss = validation_loss", "best_update = update_count",
                     "stale_epochs = 0"};
    Document& records = document_.root["record"];
    for (const std::string& name : trained_) {
      const std::string best = declare_companion(name, "best");
      save.push_back(fmt::format("{} = {}", best, name));
      records[get_record_name(name)] = {{"of", best}, {"at", "end"}};
    }
    records["best_update"] = {{"of", "best_update"}, {"at", "end"}};
    const Document epoch = {
        {"name", "epoch"},
        {"repeat", "max_epochs"},
        {"before", {"validation_loss = 0"}},
        {"phases", {make_update_phase(), make_validation_phase()}},
        {"after", Document::array({{{"if", "validation_loss < best_loss"},
                                    {"do", save},
                                    {"else",
                                     {"stale_epochs += 1",
                                      "rate_scale *= stale_epochs % 3 == 0 ? 0.5 : 1"}}}})}};
    document_.root["protocol"] = Document::array({{{"name", "training"},
                                                   {"until", "stale_epochs >= max_stale_epochs"},
                                                   {"before", constraints_},
                                                   {"phases", Document::array({epoch})}}});
  }

  [[nodiscard]] Model load() const { return load_model(document_.get_source(), options_.settings); }

  [[nodiscard]] TrainingResult train(const Model& model) const {
    const RunOptions options =
        make_internal_run_options(options_.run, options_.run.agents, directory_.path);
    const Report report = run(model, options);
    if (report.ending != Report::Ending::finished)
      throw std::runtime_error(fmt::format("the fit is {}", report.status()));
    if (!report.faults.empty())
      SourceLocation{document_.name, "", ""}.fail(
          "the training failed: " + report.faults.front().message,
          "Keep the network's state bounded, or lower its learning rates.");
    const Result result(options.out);
    TrainingResult trained;
    for (const double update : result.read("best_update").values)
      trained.updates.push_back(i64(update));
    for (const std::string& name : trained_) {
      std::vector<i64> shape = result.describe(get_record_name(name)).shape;
      std::vector<float> values(std::ranges::fold_left(shape, 1LL, std::multiplies{}));
      result.read_into(get_record_name(name), std::vector<i64>(shape.size()), shape, values.data());
      shape.erase(shape.begin() + 1);  // the one sample in time
      trained.variables.push_back({name, std::move(shape), std::move(values)});
    }
    return trained;
  }

 private:
  [[nodiscard]] double get_frames_per_unit() const {
    return double(data_.training_end) / double(data_.frames.rows());
  }
  [[nodiscard]] bool is_dense() const { return document_.root["projections"].contains("J"); }

  [[nodiscard]] std::string get_record_name(const std::string& name) const {
    return fmt::format("value_{}", std::ranges::find(trained_, name) - trained_.begin());
  }

  // Declares a variable with the shape of `name`, and returns its name.
  std::string declare_companion(const std::string& name, const std::string& suffix) {
    Document& root = document_.root;
    if (root["projections"].contains(name)) {
      root["projections"][name]["state"][suffix] = 0;
      return name + "." + suffix;
    }
    const size_t dot = name.find('.');
    Document& owner = dot == std::string::npos ? root : root["populations"][name.substr(0, dot)];
    owner["state"][fmt::format("{}_{}", name.substr(dot + 1), suffix)] = 0;
    return fmt::format("{}_{}", name, suffix);
  }

  // Each agent resamples the training windows in contiguous blocks, and all agents together use
  // every block equally often (a balanced block bootstrap). The spread of the fits then estimates
  // the sampling error of their mean.
  std::string draw_window_start() {
    const i64 window_count = data_.training_end - data_.get_window_length() + 1;
    if (options_.run.agents < kMinResampledFits) return fmt::format("randint({})", window_count);
    const i64 block_count = std::clamp<i64>(window_count / (2 * data_.get_window_length()), 4, 64);
    document_.declare(
        {{"data",
          {{"window_blocks",
            {{"rows", block_count},
             {"columns", 1},
             {"value", fmt::format("shared(permuted(agent * {0} + row, {1})) % {0}", block_count,
                                   block_count * options_.run.agents)}}}}}});
    return fmt::format("floor(window_blocks[randint({0})] * {1}) + randint({2})", block_count,
                       double(window_count) / double(block_count), window_count / block_count);
  }

  [[nodiscard]] Document make_window_phase(const char* name, const std::string& start,
                                           const Document& after_error) const {
    Document reset = NetworkDocument::make_reset(checked_network_);
    reset.push_back("frame = 0");
    reset.push_back("loss = 0");
    return {{"name", name},
            {"steps", data_.get_window_length()},
            {"before", reset},
            {"step", document_.make_driven_step(start, data_.context, after_error)}};
  }

  // The first two frames of a window are predicted from almost nothing, so they do not count.
  [[nodiscard]] Document make_loss() const {
    return Document::array({fmt::format(
        "loss += (frame >= {} ? 1 : (frame >= 2) * context_weight) * mean(cells.residual^2)",
        data_.context)});
  }

  // Adam's step is about as large as its rate, so a projection's rate falls with its fan-in.
  void add_adam_update(const std::string& name, Document& statements) {
    const Shape& shape = find_variable(checked_network_, name).shape;
    const std::string rate = shape.is_scalar() ? "scalar_rate"
                             : shape.is_units()
                                 ? "unit_rate"
                                 : fmt::format("weight_rate / sqrt({})", shape.columns);
    const std::string first = declare_companion(name, "first");
    const std::string second = declare_companion(name, "second");
    statements.push_back(fmt::format("{0} += 0.1 * (grad({1}) - {0})", first, name));
    statements.push_back(fmt::format("{0} += 0.01 * (grad({1})^2 - {0})", second, name));
    statements.push_back(fmt::format(
        "{} -= {} * rate_scale * sqrt(1 - 0.99^update_count) / (1 - 0.9^update_count) * "
        "({} / (sqrt({}) + 1e-12))",
        name, rate, first, second));
  }

  Document make_update_phase() {
    const bool is_online = document_.learns_online();
    Document phase = make_window_phase("update", draw_window_start(),
                                       is_online ? Document::array({"learn"}) : make_loss());
    phase["repeat"] = "epoch_updates";
    Document& after = phase["after"] = Document::array({"update_count += 1"});
    if (!is_online) {
      document_.declare(Document::parse(kGradientDeclarations));
      // With fewer frames than units, the weights would overfit before the other variables
      // converge.
      document_.declare(
          {{"parameters",
            {{"weight_rate", 0.01 * std::sqrt(std::min(get_frames_per_unit(), 1.0))}}}});
      phase["batch"] = "batch";
      phase["gradient"] = {{"of", "loss"}, {"wrt", trained_}};
      for (const std::string& name : trained_) add_adam_update(name, after);
    }
    after.insert(after.end(), constraints_.begin(), constraints_.end());
    return phase;
  }

  Document make_validation_phase() {
    const std::vector<i64> starts =
        data_.list_windows(data_.training_end, data_.validation_end, LLONG_MAX);
    // A batch would keep the online updates of a projection from being deferred.
    const i64 batch = document_.learns_online() ? 1 : kValidationBatch;
    const i64 batch_count = std::min(divide_up(std::ssize(starts), batch), kMaxValidationBatches);
    const std::string start =
        fmt::format("{} + floor((validation * {} + sample) * {})", starts.front(), batch,
                    double(starts.size()) / double(batch_count * batch));
    Document phase = make_window_phase("validation", start, make_loss());
    phase.update({{"repeat", batch_count}, {"after", {"validation_loss += loss"}}});
    if (batch > 1) phase["batch"] = batch;
    return phase;
  }

  ScratchDirectory directory_;
  NetworkDocument document_;
  Model checked_network_;
  std::vector<std::string> trained_;
  Document constraints_ = Document::array();
  const ScaledRecording& data_;
  const NetworkFitOptions& options_;
};

}  // namespace

TrainingResult train_network(NetworkDocument& network, const ScaledRecording& data,
                             const std::vector<float>& signs, const NetworkFitOptions& options) {
  if (network.learns_online() &&
      (!options.mask.empty() || !signs.empty() || !options.sensor.empty() || network.has_inputs()))
    SourceLocation{network.name, "--method", ""}.fail(
        "recursive least squares takes no mask, cell types, sensor or inputs",
        "Use --method gradient.");
  check_dense_memory(network, data.frames.rows(), options.run);
  TrainingModel training(network, data, options);
  if (!options.mask.empty()) training.constrain_by_mask(options.mask);
  if (!signs.empty()) training.constrain_signs(signs);
  training.add_protocol();
  const Model model = training.load();
  const Document resolved = Document::parse(model.get_checked().resolved);
  for (const auto& [name, value] : network.root["parameters"].items())
    value = resolved["parameters"][name];
  return training.train(model);
}

}  // namespace hebbly::network_fit

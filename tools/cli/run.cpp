// hebbly run and hebbly check.
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>

#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

struct Request {
  std::string model, preset, out, dumped_pass, like, label, conditions;
  ReadOptions reading;
  std::vector<std::string> settings, sweeps;
  bool json = false;
  bool source = false;
  bool dumps_plan = false;
  bool is_alone = false;
  RunOptions options;
};

void add_options(CLI::App& command, Request& request) {
  command
      .add_option("model", request.model,
                  fmt::format("A model file, or one of: {}", fmt::join(built_in_models(), ", ")))
      ->required();
  add_integer(command, "--agents", request.options.agents, "Agents in each condition (default 1)");
  add_settings(command, request.settings);
  command.add_option("--preset", request.preset, "Take the values of one of the model's presets")
      ->type_name("NAME");
  command.add_option("--sweep", request.sweeps, "Run every value of a parameter")
      ->type_name("NAME=A,B,C")
      ->allow_extra_args(false);
  command
      .add_option("--conditions", request.conditions,
                  "Run each row of a CSV file whose heading names parameters")
      ->type_name("FILE");
  command.add_flag("--independent", request.options.independent,
                   "Give each condition its own random numbers");
  add_run_options(command, request.options);
  command.add_option("--schedule-config", request.options.schedule_config,
                     "Take the schedule from a file that hebbly tune wrote");
  add_json_flag(command, request.json);
  CLI::App* group = command.add_option_group("To follow a recording");
  group->add_option("--like", request.like, "Take its units, frame rate and trials")
      ->type_name("FILE");
  group->add_option("--label", request.label, "The column that gives the trials' classes");
  add_reading_options(*group, request.reading);
  group->callback([group, &request] {
    if (group->count_all() > 0 && request.like.empty()) throw CLI::RequiredError("--like");
  });
}

Model load(const Request& request) {
  const Source source = open_model(request.model);
  std::vector<Sweep> sweeps;
  if (!request.conditions.empty()) sweeps = read_conditions(request.conditions, source);
  sweeps.append_range(sweeps_of(request.sweeps, request.model));
  const std::vector<Setting> settings = settings_of(request.settings, request.model);
  if (request.like.empty())
    return load_model(source, settings, sweeps, request.preset)
        .with_input_files({request.conditions});
  const Recording recording = read_recording(request.like, request.reading);
  print_warnings(recording.warnings);
  return load_model(like(source, recording, request.label), settings, sweeps, request.preset)
      .with_input_files({request.like, request.reading.events, request.conditions});
}

int check(Request& request) {
  const Model model = load(request);

  const Run planned(model, request.options);
  if (request.source) {
    fmt::print("{}", planned.forecast().description.source);
  } else if (request.dumps_plan || !request.dumped_pass.empty()) {
    fmt::print("{}", planned.dump_plan(request.dumped_pass));
  } else if (request.json) {
    fmt::print("{}\n", forecast_json(planned.forecast(), request.options));
  } else {
    print_heading(stdout, model, request.options, planned.forecast());
    print_forecast(planned.forecast());
  }
  return 0;
}

int run(Request request) {
  RunOptions& options = request.options;
  if (!request.is_alone) options.team = join_launched_team();
  const bool speaks = !options.team || options.team->rank == 0;
  const Model model = load(request);
  options.out = request.out.empty() ? std::filesystem::path(request.model).stem().concat(".h5")
                                    : std::filesystem::path(request.out);
  check_output(model, options);
  ProgressBar bar;
  options.progress = [&](double done) {
    if (speaks) bar.show(done);
    return !is_interrupted();
  };
  options.status = [&](const std::string& text) { bar.status = text; };
  Run planned(model, options);
  if (speaks) print_heading(request.json ? stderr : stdout, model, options, planned.forecast());
  catch_stop_signals();
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size is then a full disk like any other
  const Report report = planned.execute();
  bar.finish();
  if (!speaks) return 0;
  request.json ? fmt::print("{}\n", report_json(report, options)) : print_summary(report, options);
  std::fflush(stdout);
  print_problems(report, options);
  if (report.ok()) return 0;
  return std::ranges::all_of(report.faults, &Report::Fault::is_divergence) ? kFailure : kMistake;
}

}  // namespace

void add_run(CLI::App& app, int& status) {
  const auto request = std::make_shared<Request>();
  CLI::App* command = app.add_subcommand("run", "Run a model, and write a result file");
  add_options(*command, *request);
  command->add_option("--out", request->out,
                      "The result file (default: the model's name, with .h5)");
  command->add_flag("--force", request->options.force, "Replace the result file if it exists");
  RunOptions& options = request->options;
  command->add_option("--watch", options.watch, "Show this scalar record with the progress")
      ->type_name("RECORD");
  CLI::App* group = command->add_option_group("For long runs");
  add_seconds(
      *group, "--checkpoint-every",
      [&options](double seconds) { options.checkpoint_seconds = std::max(seconds, 1e-9); },
      "Of wall-clock time, such as 10min");
  group->add_flag("--resume", options.resume, "Go on from the last checkpoint, if there is one");
  group->add_option("--save-state", options.save_state,
                    "Keep the variables as they are at the end");
  group->add_option("--load-state", options.load_state, "Begin with those");
  group->add_option("--from", options.from, "Begin at this phase")->type_name("PHASE");
  group->add_option("--until", options.until, "Stop before this phase")->type_name("PHASE");
  group->add_flag("--alone", request->is_alone, "Under mpirun or srun, do not share the agents");
  command->callback([request, command, &options, &status] {
    if (!options.load_state.empty() && command->count("--seed") == 0)
      options.seed = seed_of_state(options.load_state);
    status = run(*request);
  });
}

void add_check(CLI::App& app, int& status) {
  const auto request = std::make_shared<Request>();
  CLI::App* command = app.add_subcommand("check", "Show a model's errors, or its plan");
  add_options(*command, *request);
  command
      ->add_option("--gpu", request->options.gpu_architecture,
                   "Plan and compile for a GPU that need not be here, such as sm_90")
      ->excludes("--device");
  command
      ->add_flag("--source", request->source,
                 "Print the generated CUDA code in place of the report")
      ->needs("--gpu");
  command
      ->add_flag("--dump-plan", request->dumps_plan,
                 "Print the compiled plan in place of the report")
      ->excludes("--source", "--json");
  command
      ->add_option("--dump-plan-after", request->dumped_pass,
                   "Print the plan after this compiler pass")
      ->type_name("PASS")
      ->excludes("--source", "--json");
  command->callback([request, &status] { status = check(*request); });
}

}  // namespace hebbly::cli

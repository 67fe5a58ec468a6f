// hebbly fit-network.
#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

struct NetworkFitRequest {
  std::string recording, network;
  std::vector<std::string> settings;
  ReadOptions reading;
  NetworkFitOptions options;
  bool json = false;
};

void print_network_report(const NetworkReport& report) {
  fmt::print("{}: {} units, {} agents\n\n", report.network, report.rois.size(),
             report.updates.size());
  fmt::print("Mean squared error of {}-frame forecasts on the {} test frames:\n", report.horizon,
             report.test_frames);
  Cells scores;
  for (const NetworkReport::Score& score : report.scores)
    scores.push_back({score.name, rounded(score.error)});
  print_cells(scores);

  const NetworkReport::FreeRun& free_run = report.free_run;
  Cells statistics{{"", "data", "free run"}};
  const auto add_statistic = [&](const std::string& name, const NetworkReport::Statistic& values) {
    statistics.push_back({name, rounded(values.data), rounded(values.model)});
  };
  for (size_t k = 1; k <= free_run.spectrum.size(); k *= 4)
    add_statistic(fmt::format("power at {:.3g} Hz", free_run.frequencies[k - 1]),
                  free_run.spectrum[k - 1]);
  add_statistic("RMS pairwise correlation", free_run.correlation);
  add_statistic("dimensionality", free_run.dimensionality);
  fmt::print("\n");
  print_cells(statistics);
  fmt::print("The two sets of pairwise correlations correlate at {:.2f}.\n\n",
             free_run.correlation_match);

  print_cells(
      {{"relative error added by time shifts", rounded(report.reliability.shift_test_effect)},
       {"p of the shift test", rounded(report.reliability.shift_test_p)},
       {"correlation between agents' weights", rounded(report.reliability.agreement)},
       {"reliable fraction of the weights", rounded(report.reliability.reliable_fraction)}});
  if (report.currents.empty()) return;
  Cells currents{{"from", "to", "RMS current", "t"}};
  for (const NetworkReport::Current& current : report.currents) {
    if (current.is_reliable)
      currents.push_back({current.source, current.target, rounded(current.strength),
                          rounded(current.t_statistic)});
  }
  fmt::print("\n{} of the {} currents between regions are reliable.\n", currents.size() - 1,
             report.currents.size());
  if (currents.size() > 1) print_cells(currents);
}

void run_network_fit(NetworkFitRequest& request) {
  NetworkFitOptions& options = request.options;
  options.settings = settings_of(request.settings, request.recording);
  if (!request.network.empty()) options.network = open_model(request.network);
  ProgressBar bar;
  options.run.progress = [&](double done) { return bar.show(done), true; };
  const NetworkReport report =
      fit_network(read_recording(request.recording, request.reading), options);
  bar.finish();
  print_warnings(report.warnings);
  if (request.json) return fmt::print("{}\n", to_json(report));
  print_network_report(report);
  fmt::print("\nwrote {}\n", (options.run.out / "model.json").string());
}

}  // namespace

void add_fit_network(CLI::App& app, int& /*status*/) {
  using Method = NetworkFitOptions::Method;
  using Connectivity = NetworkFitOptions::Connectivity;
  const auto request = std::make_shared<NetworkFitRequest>();
  NetworkFitOptions& options = request->options;
  CLI::App* command =
      app.add_subcommand("fit-network", "Fit a network with a unit for each recorded neuron");
  command->add_option("recording", request->recording, "The data")->required();
  add_choice(*command, "--method", options.method,
             {{"gradient", Method::gradient}, {"rls", Method::rls}},
             "Gradient descent (the default), or recursive least squares");
  add_choice(*command, "--connectivity", options.connectivity,
             {{"auto", Connectivity::automatic},
              {"low-rank", Connectivity::low_rank},
              {"dense", Connectivity::dense}},
             "auto (the default) is dense for up to 256 units, and otherwise low-rank");
  command
      ->add_option_function<std::string>(
          "--rank",
          [&options](const std::string& text) { options.rank = read_integer<i64>("--rank", text); },
          "Of a low-rank network (default 16)")
      ->type_name("N");
  command->add_option("--mask", options.mask,
                      "A target x source table, in which 0 forbids a connection");
  command->add_option("--cells", options.cells, "A CSV file with each unit's type, region or both");
  command->add_option("--label", options.label, "The trials' column whose classes become inputs");
  command->add_option("--sensor", options.sensor, "A calcium sensor, such as gcamp6s");
  command->add_option("--network", request->network, "A changed copy of a library network");
  add_settings(*command, request->settings);
  add_integer(*command, "--context", options.context,
              "Frames that a forecast is given (default 8)");
  add_integer(*command, "--horizon", options.horizon, "Frames that it predicts (default 8)");
  add_integer(*command, "--agents", options.run.agents, "Independent fits (default 8)");
  add_run_options(*command, options.run);
  command->add_option("--out", options.run.out, "The output directory (default: network)");
  command->add_flag("--force", options.run.force, "Replace an earlier fit in that directory");
  add_json_flag(*command, request->json);
  add_reading_options(*command->add_option_group("Reading the recording"), request->reading);
  command->callback([request] { run_network_fit(*request); });
}

}  // namespace hebbly::cli

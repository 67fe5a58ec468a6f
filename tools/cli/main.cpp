// The hebbly command.
#include "tools/cli/options.hpp"

namespace hebbly::cli {
namespace {

int dispatch(int count, char** arguments) {
  CLI::App app("Simulates networks that learn, for many agents at once.", "hebbly");
  app.set_version_flag("--version", version());
  app.require_subcommand(1);
  int status = 0;
  for (const auto add :
       {add_run, add_check, add_bench, add_tune, add_reproduce, add_list, add_new, add_data,
        add_analyze, add_compare, add_fit, add_fit_network, add_search, add_plot})
    add(app, status);
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMistake;
  }
  return status;
}

}  // namespace
}  // namespace hebbly::cli

int main(int count, char** arguments) {
  try {
    return hebbly::cli::dispatch(count, arguments);
  } catch (const std::exception& error) {
    const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    std::fprintf(stderr, "error: %s\n", out_of_memory ? "out of memory" : error.what());
    return dynamic_cast<const hebbly::UserError*>(&error) != nullptr ? hebbly::cli::kMistake
                                                                     : hebbly::cli::kFailure;
  }
}

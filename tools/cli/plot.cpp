// hebbly plot. The figures are matplotlib's, so this starts Python.
#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/io/output_path.hpp"
#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

void add_figure_options(CLI::App& command, nlohmann::ordered_json& options) {
  using Texts = std::vector<std::string>;
  command
      .add_option_function<Texts>(
          "--records", [&options](const Texts& names) { options["records"] = names; },
          "The panels, in order. A+B draws two records in one panel")
      ->type_name("A,B+C")
      ->delimiter(',')
      ->allow_extra_args(false);
  const auto add_text = [&](const char* name, const char* type, const char* help,
                            const std::function<void(const std::string&)>& take) {
    command.add_option_function<std::string>(name, take, help)->type_name(type);
  };
  add_text("--agent", "N", "Only this row of the result", [&options](const std::string& text) {
    options["agent"] = read_integer<i64>("--agent", text);
  });
  add_text("--window", "FROM,TO", "Only this time, such as 1s,2s",
           [&options](const std::string& text) {
             const Window window = parse_window("--window", text);
             options["window"] = {window.start, window.end};
           });
  add_text("--sort-by", "RECORD", "Order the units by the last sample of this record",
           [&options](const std::string& name) { options["sort_by"] = name; });
  command.add_flag_callback(
      "--overlay", [&options] { options["overlay"] = true; }, "Draw all the records in one panel");
  command.add_flag_callback(
      "--phases", [&options] { options["phases"] = true; }, "Mark the top-level phases");
  command
      .add_option_function<Texts>(
          "--units", [&options](const Texts& units) { options["units"] = units; },
          "The units of the axes (default: a prefix that suits the values)")
      ->type_name("mV,pF")
      ->delimiter(',')
      ->allow_extra_args(false);
}

}  // namespace

int draw(const std::filesystem::path& subject, const std::filesystem::path& figure,
         const std::string& options) {
  namespace fs = std::filesystem;
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const char* chosen = std::getenv("HEBBLY_PYTHON");
  const fs::path bundled_python = prefix / "venv/bin/python";  // which make sets up
  std::vector<std::string> words{
      chosen != nullptr            ? chosen
      : fs::exists(bundled_python) ? bundled_python.string()
                                   : "python3",
      "-c",
      "import sys; sys.path[0] = sys.argv.pop(1); from hebbly_figures import main; main()",
      prefix / "share/hebbly/python",
      subject,
      figure,
      options};
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  int status = 0;
  std::fflush(stdout);
  if (posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0 ||
      waitpid(child, &status, 0) < 0) {
    fmt::print(stderr,
               "error: {} cannot be started\n  Name a Python with matplotlib and xarray in "
               "HEBBLY_PYTHON.\n",
               words[0]);
    return kFailure;
  }
  if (status == 0) fmt::print(stderr, "drew {}\n", figure.string());
  return WIFEXITED(status) ? WEXITSTATUS(status) : kFailure;
}

void add_plot(CLI::App& app, int& status) {
  CLI::App* command =
      app.add_subcommand("plot", "Draw a result, or the directory of a study or a fit");
  const CLI::Option* subject = command->add_option("result")
                                   ->description("A file or directory that hebbly wrote")
                                   ->required();
  const CLI::Option* out = command->add_option("--out")->description(
      "A .png, .pdf or .svg file (default: the result's name, with .png)");
  const CLI::Option* force =
      command->add_flag("--force")->description("Replace that file if it exists");
  const auto options = std::make_shared<nlohmann::ordered_json>(nlohmann::ordered_json::object());
  add_figure_options(*command->add_option_group("For a result"), *options);
  command->callback([=, &status] {
    const std::filesystem::path path = subject->as<std::string>();
    std::filesystem::path figure = std::filesystem::is_directory(path)
                                       ? path / "panels.png"
                                       : std::filesystem::path(path).replace_extension(".png");
    if (out->count() > 0) figure = out->as<std::string>();
    check_output_path(figure, "--out", force->count() > 0, {path});
    status = draw(path, figure, dump(*options));
  });
}

}  // namespace hebbly::cli

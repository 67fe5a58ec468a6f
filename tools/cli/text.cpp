// Output for people.
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <utility>

#include "engine/error.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

constexpr size_t kMaxFaultsShown = 10;
constexpr int kBarWidth = 20;

std::string counted(i64 count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// With as many decimals as give the column's largest mean four digits.
std::vector<std::string> cells_of(const SummaryTable::Column& column) {
  double largest = 0;
  for (const Estimate& estimate : column.estimates)
    largest = std::fmax(largest, std::abs(estimate.mean));
  const bool is_plain = largest == 0 || (largest >= 1e-3 && largest < 1e6);
  const int decimals =
      largest == 0 || !is_plain ? 3 : std::max(0, 3 - int(std::floor(std::log10(largest))));
  const auto format_number = [&](double value) {
    return is_plain ? fmt::format("{:.{}f}", value, decimals) : fmt::format("{:.3e}", value);
  };
  std::vector<std::string> cells{
      column.unit == "1" ? column.record : fmt::format("{} ({})", column.record, column.unit)};
  for (const auto& [mean, error, count] : column.estimates) {
    cells.push_back(std::isnan(mean)    ? "-"
                    : std::isnan(error) ? format_number(mean)
                                        : format_number(mean) + " ± " + format_number(error));
  }
  return cells;
}

void print_table(const SummaryTable& table) {
  Cells rows{{table.axis}};
  for (const double position : table.positions) rows.push_back({fmt::format("{:.10g}", position)});
  for (const SummaryTable::Column& column : table.columns) {
    const std::vector<std::string> cells = cells_of(column);
    for (size_t row = 0; row < cells.size(); ++row) rows[row].push_back(cells[row]);
  }
  fmt::print("\n{}{}", table.condition, table.condition.empty() ? "" : "\n");
  print_cells(rows);
  if (table.samples > std::ssize(table.positions))
    fmt::print("  ({} of {} samples)\n", table.positions.size(), table.samples);
}

}  // namespace

void print_cells(const Cells& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], row[k].size());
  }
  for (const auto& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) fmt::print("  {:>{}}", row[k], widths[k]);
    fmt::print("\n");
  }
}

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", warning);
}

std::string rounded(double value, double deviation) {
  if (std::isnan(value)) return "-";
  const std::string text =
      value == std::round(value) ? fmt::format("{}", value + 0.0) : fmt::format("{:.4g}", value);
  return std::isnan(deviation) ? text : fmt::format("{} ± {:.2g}", text, deviation);
}

void ProgressBar::show(double done) {
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
  if (!on_terminal && (int(10 * done) <= tenths_shown_ || seconds < 1)) return;
  tenths_shown_ = int(10 * done);
  const std::string left = done > 0 && done < 1 && seconds > 1
                               ? fmt::format("{:.0f} s left", seconds * (1 - done) / done)
                               : "";
  std::string text = fmt::format("{:3.0f}% {:<16}{}", std::floor(100 * done), left, status);
  text.erase(text.find_last_not_of(' ') + 1);
  if (!on_terminal) return fmt::print(stderr, "{}\n", text);
  // A line that wraps cannot be overwritten, and a shorter line must erase the last one.
  winsize terminal{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal);
  std::string line =
      fmt::format("[{:-<{}}] {}", std::string(size_t(done * kBarWidth), '#'), kBarWidth, text);
  line.resize(std::min<size_t>(std::max(line.size(), open_line_length_), terminal.ws_col - 1U),
              ' ');
  open_line_length_ = line.size();
  fmt::print(stderr, "\r{}", line);
}

void ProgressBar::finish() {
  if (std::exchange(open_line_length_, 0) > 0) std::fputc('\n', stderr);
}

void print_heading(std::FILE* stream, const Model& model, const RunOptions& options,
                   const Forecast& forecast) {
  const Description& description = forecast.description;
  fmt::print(stream, "{}: {}, each with {}, for {}\n", model.get_name(),
             counted(forecast.agents, "agent"), counted(forecast.synapses, "synapse"),
             counted(forecast.steps, "step"));
  fmt::print(stream, "device: {}, {}, {} schedule\n", description.device,
             name_of(options.precision), name_of(description.schedule));
  if (!description.device_reason.empty())
    fmt::print(stream, "note: {}\n", description.device_reason);
  for (const std::string& note : description.notes) fmt::print(stream, "note: {}\n", note);
  std::fflush(stream);
  print_warnings(description.warnings);
}

void print_forecast(const Forecast& forecast) {
  for (const auto& [variable, schedule, reason] : forecast.description.choices) {
    fmt::print("  {}: {}: {}\n", variable, name_of(schedule), reason);
  }
  for (const auto& [name, reason] : forecast.description.widened)
    fmt::print("  {}: float64: {}\n", name, reason);
  for (const auto& [phase, mode, bytes] : forecast.description.gradients)
    fmt::print("gradient in {}: {} mode, {} an agent\n", phase, name_of(mode),
               format_bytes(double(bytes)));
  for (const KernelReport& kernel : forecast.description.kernels) {
    if (kernel.name != "resident") continue;
    fmt::print("kernel: {} registers, {} bytes of stack and spills, {} of shared memory\n",
               kernel.registers, kernel.local_bytes, format_bytes(kernel.shared_bytes));
  }
  if (!forecast.description.kernels.empty())
    fmt::print("launches: {:.3g} a step\n", forecast.description.launches_per_step);
  fmt::print("memory: {} ({} an agent, in {})\n", format_bytes(double(forecast.memory_bytes)),
             format_bytes(double(forecast.agent_bytes)), counted(forecast.waves, "wave"));
  fmt::print("output: {}\n", format_bytes(forecast.output_bytes));
}

void print_problems(const Report& report, const RunOptions& options) {
  for (size_t k = 0; k < std::min(report.faults.size(), kMaxFaultsShown); ++k) {
    fmt::print(stderr, "error: {}\n", report.faults[k].message);
  }
  if (!report.faults.empty()) {
    fmt::print(stderr, "{} of {} failed. The result has agents/fault_time, and NaN from then on.\n",
               report.faults.size(), counted(report.forecast.agents, "agent"));
  }
  for (const std::filesystem::path& backup : report.backups)
    fmt::print(stderr, "The file that this run replaced is kept as {}.\n", backup.string());
  if (report.ending != Report::Ending::finished) {
    fmt::print(stderr, "error: {} is {}. What was recorded until then can be read{}.\n",
               options.out.string(), report.status(),
               options.checkpoint_seconds > 0 || options.resume ? ", and --resume goes on" : "");
  }
}

void print_summary(const Report& report, const RunOptions& options) {
  const std::vector<SummaryTable> tables = summarise(Result(options.out));
  for (const SummaryTable& table : tables) print_table(table);
  // A mean leaves out the agents that have failed or have no sample.
  i64 min_count = options.agents;
  i64 max_count = 0;
  for (const SummaryTable& table : tables) {
    for (const SummaryTable::Column& column : table.columns) {
      for (const Estimate& estimate : column.estimates) {
        if (estimate.count > 0) min_count = std::min(min_count, estimate.count);
        max_count = std::max(max_count, estimate.count);
      }
    }
  }
  if (max_count > 0 && options.agents > 1) {
    fmt::print("\nmean ± standard error over {}{}\n",
               min_count < max_count ? fmt::format("{} to ", min_count) : "",
               counted(max_count, "agent"));
  }
  for (const auto& [origin, times] : report.capped_loops) {
    if (times > 0)
      fmt::print("{}: the loop reached its repeat count {}\n", origin.path, counted(times, "time"));
  }
  fmt::print("wrote {} in {:.2f} s\n", options.out.string(),
             report.seconds.compile + report.seconds.build + report.seconds.simulate);
}

}  // namespace hebbly::cli

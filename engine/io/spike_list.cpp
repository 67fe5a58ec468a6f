#include "engine/io/spike_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "engine/io/hdf5_reader.hpp"
#include "engine/io/list_file.hpp"
#include "engine/memory.hpp"
#include "hebbly/result.hpp"

namespace hebbly {
namespace {

// NEST writes the sender first and times in ms. Its version 2 writes no heading.
SpikeList read_spike_table(const std::filesystem::path& path, std::optional<bool> header) {
  const std::string extension = get_lower_case_extension(path);
  const bool is_nest = extension == ".dat" || extension == ".gdf";
  const KeyColumn time{"time", R"(time|spike.?time|t\b|t_)"};
  const KeyColumn unit{"unit", "unit|neuron|cell|cluster|node|sender|gid|ind|id$|i$"};
  const ListFile file = is_nest ? read_list_file(path, header, {unit, time})
                                : read_list_file(path, header, {time, unit});
  const i64 time_column = file.column_order[is_nest ? 1 : 0];
  const i64 unit_column = file.column_order[is_nest ? 0 : 1];
  if (is_nest && file.columns > 2) {
    SourceLocation{path, "", ""}.fail(
        fmt::format("there are {} columns, as from a multimeter or from time_in_steps",
                    file.columns),
        "Give a spike recorder's file, with the columns sender and time_ms.");
  }
  SpikeList spikes{.format = is_nest ? "NEST" : "list of spikes"};
  if (!file.names.empty()) spikes.time_unit = text::find_stated_time_unit(file.names[time_column]);
  if (is_nest && !spikes.time_unit) spikes.time_unit = 1e-3;
  spikes.times = large_zeros<double>(file.rows);
  spikes.units = large_zeros<i64>(file.rows);
  for (i64 row = 0; row < file.rows; ++row) {
    const double number = file.get_number(row, unit_column);
    if (!(number >= 0 && number < 0x1p53) || number != std::floor(number))
      file.fail_on_cell(row, unit_column, "Number the units with whole numbers from 0 on.");
    if (std::isnan(file.get_number(row, time_column)))
      file.fail_on_cell(row, time_column, "Replace it with a plain number.");
    spikes.times[row] = file.get_number(row, time_column);
    spikes.units[row] = i64(number);
  }
  return spikes;
}

// `spike_times_index` has the end of each unit's spikes.
SpikeList read_nwb_units(const h5::Reader& file, const std::string& table) {
  SpikeList spikes{.format = "NWB " + file.text("/", "nwb_version"),
                   .times = file.numbers(table + "/spike_times"),
                   .time_unit = 1,
                   .identifiers = file.read_integers(table + "/id")};
  const std::vector<i64> ends = file.read_integers(table + "/spike_times_index");
  if (ends.size() != spikes.identifiers.size() || ends.empty() || !std::ranges::is_sorted(ends) ||
      ends.front() < 0 || ends.back() != std::ssize(spikes.times)) {
    SourceLocation{file.origin.file, table, ""}.fail(
        "the table's id, spike_times and spike_times_index do not fit each other",
        "Export the file again.");
  }
  if (file.has_numbers(table + "/obs_intervals")) {
    const std::vector<double> bounds = file.numbers(table + "/obs_intervals");
    if (!bounds.empty()) spikes.time_range = {std::ranges::min(bounds), std::ranges::max(bounds)};
  }
  for (const auto [unit, end] : std::views::enumerate(ends)) spikes.units.resize(end, unit);
  return spikes;
}

SpikeList read_sonata_spikes(const h5::Reader& file, const std::string& group) {
  const std::string times = group + "/timestamps";
  const std::string stated = file.text(times, "units");
  const auto time_unit =
      stated.empty() || stated == "milliseconds" ? 1e-3 : text::time_unit(stated, "");
  if (!time_unit)
    SourceLocation{file.origin.file, times, stated}.fail(
        "unknown unit of time", R"(Set the attribute units to "ms" or "s".)");
  return {.format = "SONATA",
          .times = file.numbers(times),
          .units = file.read_integers(group + (file.has(group + "/gids") ? "/gids" : "/node_ids")),
          .time_unit = time_unit};
}

// The list of every agent, or with `only_agent` the others are left without spikes.
std::vector<SpikeList> read_result_events(const Result& result, const std::string& record,
                                          std::optional<i64> only_agent) {
  const double dt = result.number("dt");
  const double start = result.has_attribute("first_step") ? result.number("first_step") * dt : 0;
  const bool is_limited = result.has_attribute("start", record);
  const double first = is_limited ? result.number("start", record) : start;
  const double last = is_limited ? result.number("stop", record) : HUGE_VAL;
  const bool has_gaps = is_limited && result.number("skipped_steps", record) > 0;
  std::vector<SpikeList> lists;
  for (const i64 step_count : result.read_integers("agents/steps_done"))
    lists.push_back(
        {.format = "Hebbly result",
         .time_unit = 1,
         .time_range = {{first, std::clamp(start + double(step_count) * dt, first, last)}},
         .has_gaps = has_gaps});
  const auto first_unit = i64(result.number("first_unit", record));
  for (const auto [agent, unit, time] : std::views::zip(result.read_integers(record + "/agent"),
                                                        result.read_integers(record + "/unit"),
                                                        result.read(record + "/time").values)) {
    if (only_agent.value_or(agent) != agent) continue;
    SpikeList& spikes = lists.at(agent);
    spikes.times.push_back(time - dt);
    spikes.units.push_back(unit - first_unit);
    // A result of version 0.1.0 does not state the step at which its run began.
    spikes.time_range->second = std::max(spikes.time_range->second, time);
  }
  return lists;
}

SpikeList read_agent_events(const Result& result, const std::string& name,
                            const std::string& record, const SpikeListOptions& options) {
  std::vector<SpikeList> uncached;
  std::vector<SpikeList>& lists = options.agent_cache != nullptr ? *options.agent_cache : uncached;
  if (lists.empty())
    lists = read_result_events(
        result, record,
        options.agent_cache != nullptr ? std::nullopt : std::optional(options.agent));
  if (options.agent < 0 || options.agent >= std::ssize(lists))
    SourceLocation{name, "agent", std::to_string(options.agent)}.fail(
        fmt::format("agent {} is out of range: there are {} agents", options.agent, lists.size()),
        "Count from 0.");
  SpikeList spikes = lists[options.agent];
  spikes.identifiers.resize(size_t(result.number("unit_count", record)));
  std::ranges::iota(spikes.identifiers, i64(result.number("first_unit", record)));
  return spikes;
}

SpikeList read_hdf5_spikes(const h5::Reader& file, const SpikeListOptions& options) {
  const SourceLocation option{file.origin.file, options.series.path, ""};
  const std::string series =
      choose(find_spike_lists(file), options.series.text, option, "list of spikes");
  SpikeList spikes =
      file.has(series + "/spike_times") ? read_nwb_units(file, series)
      : file.has(series + "/timestamps")
          ? read_sonata_spikes(file, series)
          : read_agent_events(Result(file.origin.file), file.origin.file, series, options);
  spikes.series = series;
  const auto is_valid = [&](i64 unit) {
    return unit >= 0 && (spikes.identifiers.empty() || unit < std::ssize(spikes.identifiers));
  };
  if (spikes.times.size() != spikes.units.size() || !std::ranges::all_of(spikes.units, is_valid) ||
      !std::ranges::all_of(spikes.times, [](double time) { return std::isfinite(time); })) {
    SourceLocation{file.origin.file, series, ""}.fail("a spike has no valid time or unit",
                                                      "Export the file again.");
  }
  return spikes;
}

}  // namespace

SpikeList read_spike_list(const Result& result, const std::string& name,
                          const SpikeListOptions& options) {
  SpikeList spikes = read_agent_events(result, name, options.series.text, options);
  spikes.series = options.series.text;
  return spikes;
}

std::vector<std::string> find_spike_lists(const h5::Reader& file) {
  const bool is_nwb = file.has_attribute("/", "nwb_version");
  std::vector<std::string> paths = file.all_paths();
  std::erase_if(paths, [&](const std::string& path) {
    if (is_nwb)
      return file.text(path, "neurodata_type") != "Units" || !file.has(path + "/spike_times");
    return !file.has_attribute(path, "unit_count") &&
           !(path.starts_with("spikes") && file.has(path + "/timestamps"));
  });
  return paths;
}

SpikeList read_spike_list(const std::filesystem::path& path, const SpikeListOptions& options) {
  if (is_text_list(path) || get_lower_case_extension(path) == ".npy")
    return read_spike_table(path, options.header);
  const auto file = h5::Reader::open(path);
  if (!file) {
    SourceLocation{path, "", ""}.fail(
        "the file's format cannot be read as spikes",
        "Give .csv, .npy, NEST's .dat or .gdf, SONATA, NWB or a result.");
  }
  return h5::report_damage(file->origin, [&] { return read_hdf5_spikes(*file, options); });
}

Table arrange_spikes(const SpikeList& spikes, i64 first_unit, i64 unit_count,
                     double steps_per_time_unit, const SourceLocation& user) {
  std::vector<std::vector<double>> trains(unit_count);
  for (const auto [index, identifier] : std::views::enumerate(spikes.units)) {
    if (identifier < first_unit || identifier - first_unit >= unit_count) {
      user.fail(
          fmt::format("spike {} has the unit {}", index + 1, identifier),
          fmt::format(
              R"(Number the units from {} to {}, or give the first one's number as "first_unit".)",
              first_unit, first_unit + unit_count - 1));
    }
    const double step = std::round(spikes.times[index] * steps_per_time_unit);
    if (step < 0)
      user.fail(fmt::format("spike {} has the time {}", index + 1, spikes.times[index]),
                "Start at 0.");
    trains[identifier - first_unit].push_back(step);
  }
  Table table{0, 1, std::vector<double>(unit_count)};
  for (i64 unit = 0; unit < unit_count; ++unit) {
    std::vector<double>& steps = trains[unit];
    std::ranges::sort(steps);
    if (const auto twice = std::ranges::adjacent_find(steps); twice != steps.end()) {
      user.fail(fmt::format("unit {} fires twice in step {}", first_unit + unit, *twice),
                "Remove one of the two, or shorten dt.");
    }
    table.values[unit] = double(table.values.size());
    table.values.append_range(steps);
    table.values.push_back(HUGE_VAL);
  }
  table.rows = std::ssize(table.values);
  return table;
}

}  // namespace hebbly

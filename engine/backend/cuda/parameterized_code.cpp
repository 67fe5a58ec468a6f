#include "engine/backend/cuda/parameterized_code.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace hebbly::cuda {
namespace {

bool is_uniform(const std::vector<std::vector<u64>>& instances, size_t column) {
  return std::ranges::all_of(
      instances, [&](const auto& values) { return values[column] == instances.front()[column]; });
}

}  // namespace

void ParameterizedCode::add_instance(ParameterizedCode other) {
  other.instances.insert_range(other.instances.begin(), std::views::as_rvalue(instances));
  *this = std::move(other);
}

std::vector<size_t> ParameterizedCode::find_varying_parameters() const {
  std::vector<size_t> varying;
  for (size_t column = 0; column < names.size(); ++column) {
    if (!is_uniform(instances, column)) varying.push_back(column);
  }
  return varying;
}

void ParameterizedCode::define_table(CodeWriter& output, const char* storage,
                                     const std::string& name) const {
  const std::vector<size_t> varying = find_varying_parameters();
  if (varying.empty()) return;
  output.line("{} const u64 {}[][{}] = {{", storage, name, varying.size());
  for (const std::vector<u64>& values : instances) {
    const auto get_value = [&](size_t column) { return values[column]; };
    output.line("{{{}ULL}},", fmt::join(varying | std::views::transform(get_value), "ULL, "));
  }
  output.line("}};");
}

void ParameterizedCode::declare_parameters(CodeWriter& output, const std::string& row) const {
  for (size_t column = 0, position = 0; column < names.size(); ++column) {
    if (is_uniform(instances, column)) {
      output.line("[[maybe_unused]] constexpr u64 {} = {}ULL;", names[column],
                  instances.front()[column]);
      continue;
    }
    if (position == 0) output.line("const u64* const row = {};", row);
    output.line("[[maybe_unused]] const u64 {} = row[{}];", names[column], position++);
  }
}

ParameterizedCode parameterize(Printer printer,
                               const std::function<CodeWriter(const Printer&)>& emit) {
  CodeParameters parameters;
  printer.parameters = &parameters;
  const CodeWriter body = emit(printer);
  parameters.declarations.append(body);
  return {std::move(parameters.declarations),
          std::move(parameters.names),
          {std::move(parameters.values)}};
}

}  // namespace hebbly::cuda

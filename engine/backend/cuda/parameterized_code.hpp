// Device code in which offsets, sizes and constants are named parameters, so that several
// operations of one form can share it.
#pragma once

#include "engine/backend/cuda/printer.hpp"

namespace hebbly::cuda {

struct ParameterizedCode {
  CodeWriter text;
  std::vector<std::string> names;           // of the parameters, each of which is a u64
  std::vector<std::vector<u64>> instances;  // each operation's values

  // `other` has the same text, unless this has no instance yet.
  void add_instance(ParameterizedCode other);
  // The indices of the parameters that differ between instances.
  [[nodiscard]] std::vector<size_t> find_varying_parameters() const;
  // Defines the array `name` of those, with a row for each instance, unless there are none.
  void define_table(CodeWriter& output, const char* storage, const std::string& name) const;
  // Reads them from the expression `row`, and declares the others as constants, which the compiler
  // folds.
  void declare_parameters(CodeWriter& output, const std::string& row) const;
};

// Returns what `emit` writes with the printer that it is given, as one instance.
ParameterizedCode parameterize(Printer printer,
                               const std::function<CodeWriter(const Printer&)>& emit);

}  // namespace hebbly::cuda

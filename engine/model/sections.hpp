// Readers for the sections of a model file that hold statements, phases and records.
#pragma once

#include <string>
#include <vector>

#include "engine/model/checker.hpp"

namespace hebbly {

class StatementReader {
 public:
  explicit StatementReader(Scope& scope) : scope_(scope) {}

  // Inlines blocks and parts. `section` enters the RNG site ids of the draws.
  Statements read(const Json& list, const std::string& section);
  // Checks the blocks and parts that no statement list refers to.
  void check_unused();

 private:
  void append_all(const Json& list, Statements& into);
  void append(const Json& entry, Statements& into);
  void append_named(const std::string& name, const Json& entry, Statements& into);
  void append_equations(const Json& entry, Statements& into);
  Statement read_periodic(const Json& entry);
  // rewiring.cpp
  void append_rewiring(const Json& entry, Statements& into);
  Statement assignment(const Syntax& syntax, Checker checker, const SourceLocation& origin);
  Expr scalar(const Json& json);

  Scope& scope_;
  RngSiteGenerator rng_sites_{""};
  const Instance* instance_ = nullptr;
  std::vector<std::string> running_;
  std::set<std::string> used_;
  int depth_ = 0;
  int count_ = 0;
};

// Phases get their names first, because any expression may use them.
std::vector<Json> declare_phases(const Json& protocol, Scope& scope);
void read_protocol(const Json& root, const std::vector<Json>& phases, Scope& scope);
// Needs every structural parameter to be known, so it comes last.
void check_phase_settings(Scope& scope);

// Declares what grad() reads, so it comes before any statement is read.
void read_gradients(const std::vector<Json>& phases, Scope& scope);
// Checks where grad() is read, and needs every structural parameter to be known.
void check_gradients(const Scope& scope);

// Checks those too that nothing reads.
void check_named_expressions(Scope& scope);
// Fails if a gradient would have to pass through a rewiring.
void check_rewirings(const CheckedModel& model);

void expand_batches(CheckedModel& model);
void number_histories(CheckedModel& model);
void read_records(const Json& root, Scope& scope);

// A scalar with no unit, whose RNG site ids are derived from its text.
Expr read_scalar(const Json& json, Scope& scope, RngSiteGenerator& rng_sites,
                 const Instance* instance = nullptr);

}  // namespace hebbly

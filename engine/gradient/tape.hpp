// Pairs a list of statements with its reverse. Before a statement overwrites a value that an
// earlier statement's adjoint reads, the forward sweep pushes that value on the tape, and the
// backward sweep pops it (Hascoet, Naumann and Pascual 2005).
#pragma once

#include "engine/gradient/region.hpp"

namespace hebbly::gradient {

struct Sweeps {
  Statements forward, backward;
};

// The tape of one list of statements. Each statement that pushes has a table of its own.
class Tape {
 public:
  Tape(const Region& region, const VariableMap& adjoints, const Statements& statements);

  // `needed` has the variables whose current values an adjoint reads, before the list and then
  // after it. Repeated calls only add pushes.
  void mark_pushes(VariableSet& needed);
  // Call once, after the last `mark_pushes`.
  Sweeps generate();
  // Sizes the tables for so many executions of the list, and returns their bytes.
  i64 reserve(i64 execution_count);

  VariableSet popped;  // the variables that the backward sweep assigns
  Statements reset;    // empties the tape

 private:
  struct Item {
    Statement statement;  // without its nested statements
    std::vector<Item> body{}, otherwise{};
    Statements adjoint{};
    bool reads_result = false;
    Expr reverse_control{};  // the condition or count of a branch or loop in the backward sweep
    bool pushes = false;
  };
  struct Stack {
    VariableId table;
    Shape shape;
    i64 slots_per_execution;
  };

  std::vector<Item> make_items(const Statements& statements);
  void add_control_flow(const Statement& statement, std::vector<Item>& items);
  void mark_pushes(std::vector<Item>& items, VariableSet& needed) const;
  Sweeps generate(const std::vector<Item>& items);
  [[nodiscard]] i64 bound_trip_count(const Statement& loop) const;

  const Region& region_;
  CheckedModel& model_;
  const VariableMap& adjoints_;

  std::vector<Item> items_;
  std::vector<Stack> stacks_;
};

}  // namespace hebbly::gradient

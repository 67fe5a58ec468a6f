// A plan as text, for `hebbly check --dump-plan` and for tests. docs/architecture.md explains it.
#pragma once

#include <string>

#include "engine/plan/plan.hpp"

namespace hebbly {

// The variables that the routines use, and then each routine's operations.
std::string print_plan(const Plan& plan);
std::string print_ops(const Plan& plan, const Ops& ops);

// A C++ identifier that is unique in the plan: the letters and digits of the variable's name, or
// else of its role, and then its id, as in `cells_u_v7`.
std::string get_identifier(const Plan& plan, VariableId variable);

}  // namespace hebbly

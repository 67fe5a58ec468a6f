// Writes a plan's element operations as device code. Of the user's text, only the letters and
// digits of variable names enter it, through get_identifier.
//
// A variable x is `x` if it is a scalar, `x[slot]` per unit and `x[r][c]` per synapse. A synapse
// reads a value per unit as `pre_x[c]` or `post_x[r]`, and `partial_x` is a thread's part of the
// reduction into x. `i` is the unit or target, `j` the source, and `now` the step as an integer.
// `Threads` is the ThreadGroup. In a sparse traversal, `synapse` is the one being visited.
#pragma once

#include <fmt/format.h>

#include <map>
#include <string>

#include "engine/backend/cuda/integer_scalars.hpp"
#include "engine/plan/layout.hpp"
#include "engine/plan/print.hpp"

namespace hebbly::cuda {

class CodeWriter {
 public:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    add(fmt::format(format, std::forward<Args>(args)...));
  }
  void append(const CodeWriter& other);
  [[nodiscard]] const std::string& string() const { return text_; }

 private:
  void add(const std::string& line);

  std::string text_;
  size_t depth_ = 0;
};

struct Kernel {
  std::string name;
  i64 blocks_per_agent = 1;
  int threads = 0;
  int shared_bytes = 0;
  bool is_cluster = false;  // an agent's blocks are one
};

// The variables that element operations take from a synapse's two ends, and the matrices that they
// use.
struct Operands {
  std::set<VariableId> pre, post, matrices, scalars;

  void add(const Plan& plan, const ElementOp& element_op);
};

// A product or a parallel loop over synapses, as parallel loops whose element operations are all
// that there is to do.
std::vector<ParallelLoop> to_parallel_loops(const Plan& plan, const Op& op);
// On a matrix. Sparse projections do not count.
bool is_synapse_work(const Op& op);

// The numbers that a Printer has replaced by names. See parameterized_code.hpp.
struct CodeParameters {
  std::vector<std::string> names;
  std::vector<u64> values;
  CodeWriter declarations;  // of the scalars and the graph that the code reads
  std::map<VariableId, std::string> variable_names;
  bool has_graph = false;
};

class Printer {
 public:
  Printer(const Plan& plan, const Layout& layout) : plan(plan), layout(layout) {}

  [[nodiscard]] std::string name(VariableId variable) const;
  // The value as code of this C++ type. It may be a parameter, whose name begins with
  // `purpose`.
  [[nodiscard]] std::string print_number(const char* purpose, const char* type, u64 value) const;
  [[nodiscard]] std::string graph_view(GraphId graph) const;
  [[nodiscard]] const char* type_of(VariableId variable) const;
  [[nodiscard]] std::string address_of(VariableId variable) const;
  [[nodiscard]] std::string value(const Expr& expr, bool is_f64) const;
  // Unless `is_preloaded`, the scalar is read-only and is loaded at each use.
  void declare_scalar(CodeWriter& text, VariableId scalar, bool is_preloaded) const;
  void open_kernel(CodeWriter& text, const Kernel& kernel) const;

  // `owns` says whether this thread is the one that counts or stores the element.
  void element_op(CodeWriter& text, const ElementOp& element_op, const Shape& domain,
                  const std::string& owns) const;
  void emit_tile_ops(CodeWriter& text, const ParallelLoop& parallel_loop,
                     const std::string& tile) const;

  // Defines graph7(agent) for each graph.
  void define_graphs(CodeWriter& text) const;
  [[nodiscard]] std::string event_list(VariableId table) const;

  const Plan& plan;
  const Layout& layout;
  CodeParameters* parameters = nullptr;  // set by `parameterize`
  IntegerScalars integers;
  std::set<VariableId> local_scalars;     // which are neither loaded nor stored
  std::map<VariableId, int> in_shared;    // from a table to its offset in shared memory
  bool is_step = false;                   // so `now` is the step throughout
  std::set<Distribution> outlined_draws;  // which are calls of a shared function
  std::map<std::string, std::string> prefetched_draws;  // from draw_key to where its values are

 private:
  [[nodiscard]] std::string print_graph_layout(GraphId graph_id) const;
  [[nodiscard]] std::string element(VariableId variable, const Shape& shape) const;
  [[nodiscard]] std::string raw(const Expr& expr, bool is_f64) const;
  [[nodiscard]] std::string print_integer(const Expr& expr) const;
  [[nodiscard]] std::string draw(const Node& draw, bool is_f64) const;
};

const char* real(bool is_f64);
// The statement at which a thread group of so many blocks meets.
const char* barrier_of(i64 blocks);
std::string draw_key(const Node& draw, bool is_f64);

}  // namespace hebbly::cuda

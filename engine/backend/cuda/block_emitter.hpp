// Writes the operations that one thread group of threads runs for one agent, and places its
// barriers.
#pragma once

#include <optional>

#include "engine/backend/cuda/block_partition.hpp"
#include "engine/backend/cuda/traversal.hpp"
#include "kernels/cuda/launch.hpp"

namespace hebbly::cuda {

// Names the device types that hold a resident agent's arrays.
struct ResidentTypes : ResidentKernelConfig {
  [[nodiscard]] std::string rows(i64 units) const;
  [[nodiscard]] std::string columns(i64 units) const;
  [[nodiscard]] std::string get_thread_layout(i64 units) const {
    return by_column.contains(units) ? columns(units) : rows(units);
  }
  [[nodiscard]] std::string tile(const Shape& shape) const;
};

class BlockEmitter {
 public:
  // Without a resident configuration, arrays are in device memory and there is no work on a matrix.
  BlockEmitter(const Printer& printer, const Tiling& thread_group,
               const ResidentTypes* resident_config, CodeWriter& text,
               const BlockPartition* partition = nullptr)
      : printer_(printer),
        plan_(printer.plan),
        thread_group_(thread_group),
        resident_config_(resident_config),
        partition_(partition),
        text_(text) {}

  // Declares the copies that lanes keep of their sources' values, and fills those of state.
  void declare_register_copies(const Routine& routine);
  // Code that may run again right after itself.
  void emit_repeated(const Ops& ops, const std::function<void()>& before,
                     const std::function<void()>& after);
  void emit(const Ops& ops);

  // In a resident block, checks for finite state only touch a probe. This finds which one failed.
  void name_non_finite();

  [[nodiscard]] int exchange_bytes() const { return exchange_bytes_; }

 private:
  struct PendingSharedWrite {
    VariableId variable;
    bool is_register_copy;  // otherwise the variable itself is not there yet
    std::string buffer;
    std::vector<std::string> fetches;
    VariableId cleared{};  // a table that they write
  };
  struct Hazards {
    std::set<VariableId> read, written;  // tables and graphs, since the last barrier
    void merge(const Hazards& other);
  };

  void emit(const Op& op);
  void emit_units(const ParallelLoop& parallel_loop);
  void emit_element_op(const ElementOp& element_op, const Shape& domain, const std::string& owns);
  void emit_synapses(const Op& op);
  // graph_emitter.cpp
  void emit_graph(const ParallelLoop& parallel_loop);
  void emit_row_sums(const ParallelLoop& parallel_loop);
  [[nodiscard]] TraversalThreads get_traversal_threads(const ParallelLoop& parallel_loop) const;
  void collect(const ElementOp& element_op, const std::string& total);

  void emit_branch(const Branch& branch);
  void prepare(const Access& access, const std::set<VariableId>& as_sources);
  void changed(VariableId variable);
  void publish_columns(const ElementOp& element_op);
  std::string reserve(bool is_f64, i64 count);
  void barrier();
  void complete_exchanges();
  [[nodiscard]] Hazards hazards_of(const Access& access) const;
  [[nodiscard]] std::string get_thread_layout(i64 units) const;
  [[nodiscard]] i64 size_of(VariableId variable) const {
    return plan_.variables[variable].shape.rows;
  }

  const Printer& printer_;
  const Plan& plan_;
  Tiling thread_group_;
  const ResidentTypes* resident_config_;
  const BlockPartition* partition_;
  CodeWriter& text_;
  std::set<VariableId> register_copies_, broadcast_;
  std::vector<PendingSharedWrite> pending_writes_;
  std::vector<ParallelLoop> probed_;
  Hazards hazards_;
  int pending_write_bytes_ = 0;
  int exchange_bytes_ = 0;
};

}  // namespace hebbly::cuda

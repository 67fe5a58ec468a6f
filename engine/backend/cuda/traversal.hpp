// Writes the call that visits the synapses of a parallel loop over a graph.
#pragma once

#include "engine/backend/cuda/printer.hpp"

namespace hebbly::cuda {

constexpr double kUsualActivity = 1e-3;  // the share of units that fire on a step

// The threads that share a row.
int lanes_of(const SparseProjection& graph);

struct TraversalThreads {
  std::string range;  // the code of a ThreadRange

  std::string span{};    // of the targets that they take, unless they take all
  i64 first_thread = 0;  // so that a few spikes in several graphs go to different threads
};

// `body` writes what happens to `synapse`.
void emit_traversal(CodeWriter& text, const Printer& printer, const ParallelLoop& parallel_loop,
                    const TraversalThreads& traversal_threads, const std::function<void()>& body);

// For a loop with no reduction.
void emit_element_ops(CodeWriter& text, const Printer& printer, const ParallelLoop& parallel_loop,
                      const TraversalThreads& threads);
// For a loop that reduces columns, into its accumulator.
void emit_source_reduction(CodeWriter& text, const Printer& printer,
                           const ParallelLoop& parallel_loop, const TraversalThreads& threads);

}  // namespace hebbly::cuda

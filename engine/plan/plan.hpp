// A model as a few kinds of operation on arrays. Both back ends run the same Plan.
//
// Protocol, records and checks have become ordinary operations here, so a back end knows nothing
// of them: it runs routines, in the order that the host's commands give.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "engine/model/model.hpp"
#include "engine/plan/lazy_scale.hpp"
#include "hebbly/run.hpp"

namespace hebbly {

// W = keep * W + change * W + the sum of post * pre. The decay stays a difference, because
// 1 - 1e-7 is 19% off in float32.
struct Factors {
  struct Term {
    VariableId post, pre;  // variables in W's precision
  };
  Expr keep, change;  // scalars, or loads of a value per target
  std::vector<Term> terms;
  Expr low{}, high{};  // scalars, if the result is clipped. It cannot be deferred then
};

// What happens to one element. `value` holds only constants, loads, `pre` and `post` of loads,
// `index`, `off_diagonal`, `pending`, `cumsum`, operators, draws, and cells whose subscripts are in
// range. On a graph it has `delay_steps` and `number` too, and sees its two ends through cells.
struct ElementOp {
  enum class Kind {
    assign,
    store,  // units first to first + count - 1, from element row * pitch of the table `target`
    check,  // a fault at `site` wherever the value is not 0
    append_event,   // adds the units that are not 0 to the event list `target`, at the time `row`
    set_event_bit,  // as `store`, but sets a bit for each unit that is not 0
    count_edge,     // a candidate for a graph, whose value is its delay, or -1 if it is dropped
    insert_edge,    // the same candidate, in the row that has been made for it
    reduce,
    reduce_rows,
    reduce_columns,
  };

  Kind kind = Kind::assign;
  VariableId target{};
  Expr value{};
  bool is_f64 = false;  // the arithmetic is in float64
  Operator combiner = Operator::add;
  int site = 0;
  Expr row{};
  i64 pitch = 0;
  i64 first = 0;
  i64 count = 0;
  bool keeps_zeros = false;  // padding of zeros, in the matrix and its operands, does no harm
  std::optional<Factors> factors{};  // the same update as `value`
  bool adds = false;                 // a graph's row sums, to what the target holds
  int step_offset = 0;               // of the step variable, for a check in an unrolled routine
  VariableId accumulator{};          // the table through which a GPU reduces over a graph

  [[nodiscard]] bool is_reduction() const { return kind >= Kind::reduce; }
};

// Which of a graph's synapses a parallel loop visits.
struct SparseTraversal {
  enum class Kind { all, from_sources, to_targets, candidates };

  Kind kind = Kind::all;
  VariableId events{};            // the sources' event list, or a table with a value per target
  VariableId clock{};             // a scalar: the list's time
  bool is_delayed = false;        // each synapse goes by the list of its own delay before that
  std::set<VariableId> arrays{};  // the graph's
  bool replays_log = false;       // each synapse is visited once for each of its pending events
  bool operator==(const SparseTraversal&) const = default;
};

// Element operations that run in order on each element, and in any order over the elements.
struct ParallelLoop {
  Shape domain;
  std::vector<ElementOp> element_ops;
  SparseTraversal traversal{};
};

// The parts of building a graph that need no expression.
struct CsrBuildStep {
  enum class Kind { sum_rows, sort_rows, index_targets, clear_offsets };
  Kind kind;
  GraphId graph;
  std::set<VariableId> arrays;
};

// Adds an entry to a graph's TargetLog, or empties it after a replay of all rows.
struct TargetLogStep {
  enum class Kind { append, clear };
  Kind kind;
  GraphId graph;
  std::set<VariableId> arrays;
};

// A signed sum of products. Matrices, operands and target have one precision.
struct Product {
  struct Term {
    VariableId matrix, operand;
    bool negative = false;
    // A scalar, if `matrix` is a table: so many of its rows stand for a matrix's columns.
    VariableId count{};
  };
  VariableId target;
  bool transposed;  // then there is one term
  std::vector<Term> terms;
  bool is_recorded = false;  // only a record needs it, so no schedule may depend on it
  // The matrices whose update logs this product applies and empties when they are full, whether or
  // not a branch around it is taken.
  std::set<VariableId> flushed_logs{};
};

// A chunk's products at once, where the tables have a row for each of `count` vectors. For a batch
// they are matrices, with a column for each sample, and there is no count.
struct ChunkProduct {
  enum class Kind {
    forward,           // by_target[k] = matrix @ by_source[k]
    accumulate_outer,  // matrix += by_target[k] by_source[k]', except on an absent diagonal
    backward,          // by_source[k] = matrix' @ by_target[k]
    outer,             // as `accumulate_outer`, but from zero
  };
  Kind kind;
  VariableId matrix, by_target, by_source;
  VariableId count{};

  [[nodiscard]] VariableId result() const {
    return kind == Kind::forward ? by_target : kind == Kind::backward ? by_source : matrix;
  }
};

// Adds up a table's rows cumulatively, in place. It stands for `cumsum` on a GPU.
struct Scan {
  VariableId table;
};

struct Op;
using Ops = std::vector<Op>;

struct Branch {
  VariableId condition;
  Ops then, otherwise;
  bool takes_sample = false;  // the host knows on which steps
};

struct Loop {
  VariableId condition;           // tested before each iteration
  std::optional<i64> trip_count;  // if all agents make the same, known number
  Ops body;
};

struct Op : std::variant<ParallelLoop, Product, ChunkProduct, Scan, CsrBuildStep, TargetLogStep,
                         Branch, Loop> {
  using variant::variant;
};

struct Routine {
  std::string name;
  bool is_step = false;
  Ops prologue{};  // what no step changes: once for each command
  Ops body{};
  Ops unrolled{};  // Plan::unrolled_steps steps at once, if that is faster
};

// The updates of a matrix that have not been stored yet. Each entry holds the operands of one
// update. A read of the matrix replays the entries in registers, and gets the same bits as if each
// had been stored.
struct UpdateLog {
  struct Rule {
    ElementOp element_op;
    std::map<VariableId, VariableId> operand_tables;  // by operand: a table with a row per entry
  };
  VariableId length{};        // a scalar
  VariableId rule_indices{};  // a table of each entry's rule
  int flush_length = 0;
  int max_entries_per_step = 0;
  std::vector<Rule> rules;
};

// The executions, called entries, of a rule that targets' events trigger, which some rows of its
// graph have yet to apply. A row replays them before it is used, and gets the same bits.
struct TargetLog {
  // A scalar, or one row of a table with a value per source or target, that changes.
  struct Operand {
    Ends end;
    VariableId variable, row;
    VariableId values;     // the table that a replay reads: by event for a target, or else by entry
    VariableId history{};  // of all sources, from which a replay fills `values` for one
  };
  VariableId events;             // a table with a value per target
  VariableId words;              // as in kernels/common/target_log.hpp
  VariableId is_eager, is_full;  // scalars. While the first is 1, the rule runs at once instead
  i64 max_entries, max_events;
  bool is_adaptive;  // so that it becomes eager while targets fire too seldom to repay the log
  std::vector<Operand> operands{};
};

// The first agent of a wave runs the common routine, which fills the shared projections.
constexpr RoutineId kSharedInitRoutine{0};
constexpr RoutineId kAgentInitRoutine{1};

struct Plan {
  struct PhaseRoutines {
    RoutineId enter = kNoId, step = kNoId, leave = kNoId;
    RoutineId precompute = kNoId;  // comes before each chunk of steps
    VariableId inside{};           // a scalar that is 1 during the phase
    VariableId entries{};          // a scalar that counts all its repeats so far
  };
  struct Output {
    VariableId table;
    VariableId cursor;  // a scalar: the element at which the next sample goes
  };
  struct FaultSite {
    SourceLocation origin;
    std::string problem, hint;
    bool is_divergence;
  };
  struct CappedLoop {
    VariableId counter;
    SourceLocation origin;
  };
  // A statement of a step that writes a projection's variable, or reads it synapse by synapse.
  struct SynapseUse {
    enum class Kind { factored, general, read, in_open_loop };
    VariableId variable;
    Kind kind;
    SourceLocation origin;
  };

  // Tables, as in kernels/common/graph.hpp.
  struct GraphArrays {
    VariableId row_offsets, targets;
    VariableId numbers = kNoId, column_offsets = kNoId, incoming = kNoId, rows = kNoId;
  };
  // A parallel loop over a graph in a step.
  struct GraphUse {
    GraphId graph;
    bool by_events;
    SourceLocation origin;
  };
  struct HistoryTables {
    VariableId events = kNoId, values = kNoId, stamps = kNoId;
    bool has_both = false;
  };
  // Two scalars, between which all of a variable's values are known to lie.
  struct Extremes {
    VariableId low, high;
  };

  Precision precision = Precision::f32;
  IdVector<VariableId, Variable> variables;  // the model's, then the plan's; `is_f64` is final
  IdVector<RoutineId, Routine> routines;
  RoutineId weight_check = kNoId;    // checks the weights
  RoutineId finish = kNoId;          // takes the samples at the end
  RoutineId flush_updates = kNoId;   // leaves every synapse's true value in its array, for the host
  std::vector<VariableId> changing;  // the model's own variables that its protocol writes
  VariableId frozen{};  // a scalar: the phase whose `until` has frozen the agent, plus 1
  std::vector<PhaseRoutines> phases;
  std::vector<Output> outputs;  // by record
  std::vector<FaultSite> sites;
  std::vector<CappedLoop> capped_loops;
  std::vector<SynapseUse> synapse_uses;

  IdVector<GraphId, SparseProjection> sparse_projections;
  IdVector<GraphId, GraphArrays> graph_arrays;
  std::vector<GraphUse> graph_uses;
  IdVector<HistoryId, History> histories;
  std::map<HistoryId, HistoryTables> history_tables;
  std::map<VariableId, i64>
      min_dependence_distance;     // the minimum steps from writing a history's table to reading it
  std::set<VariableId> by_target;  // the tables that a synapse reads only at its own target
  std::map<VariableId, LazyScale> scales;       // of the sparse variables that decay lazily
  std::map<VariableId, UpdateLog> update_logs;  // by matrix
  std::map<GraphId, TargetLog> target_logs;
  // By matrix: a scalar in which the CPU's kernels note whether it is symmetric. The host sets it
  // to 0 when it writes the matrix, and the next product then tests the matrix again.
  std::map<VariableId, VariableId> symmetry_flags;

  std::map<VariableId, Extremes> extremes;  // of the variables that event-driven rules clip
  bool has_sample_commands = false;  // a step that takes a periodic sample has a command to itself

  int unrolled_steps = 1;

  // A chunk ends at each multiple of so many steps, where `apply_pending_updates` runs, and with
  // each phase.
  i64 chunk = 0;
  RoutineId apply_pending_updates = kNoId;
  VariableId chunk_length{};        // a scalar, set before each `precompute` routine
  std::set<VariableId> by_source;   // matrices whose products stand alone, and skip silent sources
  std::set<VariableId> in_batches;  // matrices in the products of a batch, which must be up to date

  VariableId add_variable(std::string name, Variable::Role role, const Shape& shape = {},
                          bool is_f64 = false);
  [[nodiscard]] Expr read(VariableId variable) const {
    return load(variable, variables[variable].shape);
  }
  VariableId add_integer_table(i64 rows, i64 columns, int bytes, bool shared = false);
  [[nodiscard]] bool is_per_synapse(VariableId variable) const {
    return variables[variable].shape.is_synapses() && !variables[variable].is_table();
  }
  [[nodiscard]] bool is_matrix(VariableId variable) const {
    return is_per_synapse(variable) && !variables[variable].shape.is_sparse();
  }
  [[nodiscard]] i64 element_bytes(VariableId variable) const {
    const Variable& array = variables[variable];
    return array.integer_bytes > 0 ? array.integer_bytes : array.is_f64 ? 8 : 4;
  }
  // Whether the product's matrix is stored column by column, or is a table of vectors.
  [[nodiscard]] bool is_by_source(const Product& product) const {
    return product.terms.front().count != kNoId || by_source.contains(product.terms.front().matrix);
  }
  [[nodiscard]] const GraphArrays& get_arrays(GraphId graph) const {
    const GraphId replaced = sparse_projections[graph].replaced;
    return graph_arrays[replaced == kNoId ? graph : replaced];
  }
  // The graph's own arrays, and those that its wiring reads.
  [[nodiscard]] std::set<VariableId> arrays_of(GraphId graph) const;
};

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

template <class... Cases>
void match(const Op& op, Cases... cases) {
  std::visit(Overloaded<Cases...>{cases...}, static_cast<const Op::variant&>(op));
}

// Branches and loops come before what they hold.
void for_each_op(const Ops& ops, const std::function<void(const Op&)>& visitor);
void for_each_element_op(const Ops& ops,
                         const std::function<void(const ParallelLoop&, const ElementOp&)>& visitor);

// Appends to `output` whatever replaces `op`, which is neither a branch nor a loop.
using OpRewriter = std::function<void(const Op& op, Ops& output)>;
// Rebuilds every routine. An operation keeps its address until its own list has been rewritten.
void rewrite_ops(Plan& plan, const OpRewriter& rewrite);

struct Access {
  std::set<VariableId> reads, writes;

  void add(const ElementOp& element_op);
  void add(const Op& op);
  void add(const Ops& ops);
  void add(const Routine& routine);
  [[nodiscard]] std::set<VariableId> touched() const;
  // The variables that forbid swapping the two.
  [[nodiscard]] std::set<VariableId> conflicts(const Access& other) const;
};

template <class Code>
Access access_of(const Code& code) {
  Access access;
  access.add(code);
  return access;
}

// What the routines after the two that initialise read and write.
Access get_running_access(const Plan& plan);

// The model's variables that have a value per synapse.
std::vector<VariableId> projection_variables(const Plan& plan);

Op scalar_assignment(VariableId target, const Expr& value);

// Whether `expr` is a table's value at one end of a synapse, in the same row for all synapses.
bool is_table_at_end(const Expr& expr);

}  // namespace hebbly

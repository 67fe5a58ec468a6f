#include "engine/backend/cuda/sweep_emitter.hpp"

#include <algorithm>

namespace hebbly::cuda {
namespace {

constexpr i64 kMinBandwidthBoundElements = 1 << 18;
constexpr i64 kMax32BitBlocks = (1LL << 31) / kQuadsPerBlock;

class SweepEmitter {
 public:
  SweepEmitter(CodeWriter& text, const Printer& printer)
      : plan_(printer.plan), update_logs_(plan_.update_logs), printer_(printer), text_(text) {}

  std::set<VariableId> emit(Stage& stage) {
    const std::vector<ParallelLoop> parallel_loops = to_parallel_loops(plan_, stage.ops.front());
    const auto* product = std::get_if<Product>(stage.ops.data());
    const auto flushed_logs = product != nullptr ? product->flushed_logs : std::set<VariableId>{};
    text_.line("const auto sweep = {};", choose_sweep(parallel_loops, stage.kernel));
    std::set<VariableId> variables = access_of(stage.ops).reads;
    for (const VariableId variable : access_of(stage.ops).touched()) {
      if (update_logs_.contains(variable)) variables.insert(update_logs_.at(variable).length);
    }
    if (stage.guard != kNoId) variables.insert(stage.guard);
    if (stage.guard != kNoId && stage.tests_guard) {
      std::string idle = fmt::format("{} == 0", printer_.name(stage.guard));
      for (const VariableId matrix : flushed_logs)
        idle += fmt::format(" && !({})", is_full(matrix));
      text_.line("if ({}) return;", idle);
    }
    // A product's terms all add to the parts that its first term declares.
    const std::vector<ElementOp>& element_ops = parallel_loops.front().element_ops;
    for (const ElementOp& element_op : element_ops) {
      if (!element_op.is_reduction()) continue;
      text_.line("{} partial_{}[kQuad];", real(element_op.is_f64),
                 printer_.name(element_op.target));
      text_.line("start_from_neutral<Operator::{}>(partial_{});", name_of(element_op.combiner),
                 printer_.name(element_op.target));
    }
    for (const ParallelLoop& parallel_loop : parallel_loops)
      emit_tiles(parallel_loop, flushed_logs);
    for (const ElementOp& element_op : element_ops) {
      if (!element_op.is_reduction()) continue;
      text_.line("sweep.finish<Operator::{}>({}, partial_{});", name_of(element_op.combiner),
                 printer_.address_of(element_op.target), printer_.name(element_op.target));
    }
    return variables;
  }

 private:
  // A whole tile keeps more loads in flight, which only a step's simple loop over a large matrix
  // needs to reach the memory's bandwidth.
  [[nodiscard]] bool needs_whole_tiles(const ParallelLoop& parallel_loop) const {
    Operands operands;
    for (const ElementOp& element_op : parallel_loop.element_ops) {
      if (element_op.is_reduction()) return true;
      operands.add(plan_, element_op);
    }
    const auto is_by_source = [&](VariableId matrix) { return plan_.by_source.contains(matrix); };
    return std::ranges::any_of(operands.matrices, is_by_source) ||
           (printer_.is_step && parallel_loop.domain.size() >= kMinBandwidthBoundElements &&
            operands.matrices.size() <= 2);
  }

  // `size` is one of `domain`'s. A step's large matrix keeps its sizes as constants, so that it
  // takes no instruction more than it needs.
  [[nodiscard]] std::string print_size(const Shape& domain, i64 size) const {
    return printer_.is_step && domain.size() >= kMinBandwidthBoundElements
               ? std::to_string(size)
               : printer_.print_number("size", "int", size);
  }

  static std::string get_extent_type(i64 size) { return fmt::format("Extent<{}>", size % kQuad); }

  [[nodiscard]] std::string print_extent(const Shape& domain, i64 size) const {
    return fmt::format("{}{{{}}}", get_extent_type(size), print_size(domain, size));
  }

  std::string choose_sweep(const std::vector<ParallelLoop>& parallel_loops, Kernel& kernel) const {
    const Shape& shape = parallel_loops.front().domain;
    kernel.threads = kSweepThreads;
    if (!needs_whole_tiles(parallel_loops.front())) {
      kernel.blocks_per_agent =
          divide_up(shape.rows * divide_up(shape.columns, kQuad), kQuadsPerBlock);
      return fmt::format("ElementSweep<{0}>{{{0}({1})}}",
                         kernel.blocks_per_agent <= kMax32BitBlocks ? "u32" : "u64",
                         print_size(shape, shape.rows));
    }
    if (parallel_loops.front().element_ops.front().kind == ElementOp::Kind::reduce_columns) {
      kernel.blocks_per_agent = divide_up(shape.columns, kColumnsPerBlock);
      kernel.shared_bytes = kSweepThreads / kWarp * kColumnsPerBlock * int(sizeof(double));
      const std::string targets = print_extent(shape, shape.rows);
      return fmt::format("ColumnSweep<{}>{{{}, {}}}", get_extent_type(shape.rows), targets,
                         print_size(shape, shape.columns));
    }
    int lanes = 1;
    for (const ParallelLoop& parallel_loop : parallel_loops)
      lanes = std::max(lanes, row_sweep_lanes(parallel_loop.domain.columns));
    kernel.blocks_per_agent = divide_up(shape.rows, rows_per_block(lanes));
    return fmt::format("RowSweep<{}, {}>{{{}}}", get_extent_type(shape.rows), lanes,
                       print_extent(shape, shape.rows));
  }

  [[nodiscard]] std::string is_full(VariableId matrix) const {
    return fmt::format("{} >= {}", printer_.name(update_logs_.at(matrix).length),
                       update_logs_.at(matrix).flush_length);
  }

  void emit_tiles(const ParallelLoop& parallel_loop, const std::set<VariableId>& flushed_logs) {
    Operands operands;
    for (const ElementOp& element_op : parallel_loop.element_ops) operands.add(plan_, element_op);
    text_.line("sweep.each_tile({}, [&]<class Tile>(const Tile tile) {{",
               print_extent(parallel_loop.domain, parallel_loop.domain.columns));
    for (const VariableId matrix : operands.matrices) {
      text_.line("{} {}[Tile::kRows][kQuad];", printer_.type_of(matrix), printer_.name(matrix));
      text_.line("tile.template load<{}>({}, {});", plan_.by_source.contains(matrix),
                 printer_.name(matrix), printer_.address_of(matrix));
      if (update_logs_.contains(matrix)) emit_replay(update_logs_.at(matrix), parallel_loop.domain);
    }
    sum_pending(parallel_loop);
    load_ends(operands, [&](VariableId variable) { return printer_.address_of(variable); });
    printer_.emit_tile_ops(text_, parallel_loop, "tile");
    const std::set<VariableId> written = access_of(Op(parallel_loop)).writes;
    for (const VariableId matrix : operands.matrices) {
      if (!written.contains(matrix) && !flushed_logs.contains(matrix)) continue;
      text_.line("if ({}) tile.template store<{}>({}, {});",
                 flushed_logs.contains(matrix) ? is_full(matrix) : "true",
                 plan_.by_source.contains(matrix), printer_.address_of(matrix),
                 printer_.name(matrix));
    }
    text_.line("}});");
  }

  void sum_pending(const ParallelLoop& parallel_loop) {
    std::set<VariableId> summed;
    for (const ElementOp& element_op : parallel_loop.element_ops) {
      for_each_node(element_op.value, [&](const Node& node) {
        if (node.kind != Node::Kind::pending || !summed.insert(node.args[1]->variable).second)
          return;
        const VariableId posts = node.args[1]->variable;
        text_.line("{} pending_{}[kQuad][kQuad];", printer_.type_of(posts), printer_.name(posts));
        text_.line("tile.template sum_outer<{}, {}>(pending_{}, {}, {}, int({}));",
                   node.args[1]->shape.columns, node.args[2]->shape.columns, printer_.name(posts),
                   printer_.address_of(posts), printer_.address_of(node.args[2]->variable),
                   printer_.name(node.args[0]->variable));
      });
    }
  }

  void load_ends(const Operands& operands,
                 const std::function<std::string(VariableId)>& address_of) {
    for (const auto& [variables, end, first, count] :
         {std::tuple{&operands.pre, "pre", "first_column", "kQuad"},
          {&operands.post, "post", "first_row", "Tile::kRows"}}) {
      for (const VariableId variable : *variables) {
        text_.line("{} {}_{}[{}];", printer_.type_of(variable), end, printer_.name(variable),
                   count);
        text_.line("load_pack<{}>({}_{}, {} + tile.{});", count, end, printer_.name(variable),
                   address_of(variable), first);
      }
    }
  }

  // The logged operands hide the current ones, so the rule's own text serves.
  void emit_replay(const UpdateLog& update_log, const Shape& domain) {
    text_.line("HEBBLY_ROLLED");
    text_.line("for (int entry = 0; entry < int({}); ++entry) {{",
               printer_.name(update_log.length));
    for (size_t number = 0; number < update_log.rules.size(); ++number) {
      const UpdateLog::Rule& rule = update_log.rules[number];
      const auto logged = [&](VariableId operand) {
        const VariableId table = rule.operand_tables.at(operand);
        return fmt::format("({} + entry * {})", printer_.address_of(table),
                           plan_.variables[table].shape.columns);
      };
      text_.line("if ({}) {{",
                 update_log.rules.size() == 1
                     ? "true"
                     : fmt::format("{}[entry] == {}", printer_.address_of(update_log.rule_indices),
                                   number));
      Operands operands;
      operands.add(plan_, rule.element_op);
      for (const VariableId scalar : operands.scalars)
        text_.line("const auto {} = *{};", printer_.name(scalar), logged(scalar));
      load_ends(operands, logged);
      printer_.emit_tile_ops(text_, {domain, {rule.element_op}}, "tile");
      text_.line("}}");
    }
    text_.line("}}");
  }

  const Plan& plan_;
  const std::map<VariableId, UpdateLog>& update_logs_;
  const Printer& printer_;
  CodeWriter& text_;
};

}  // namespace

std::set<VariableId> emit_sweep(CodeWriter& text, const Printer& printer, Stage& stage) {
  return SweepEmitter(text, printer).emit(stage);
}

}  // namespace hebbly::cuda

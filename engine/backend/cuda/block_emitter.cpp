#include "engine/backend/cuda/block_emitter.hpp"

#include <algorithm>
#include <utility>

namespace hebbly::cuda {
namespace {

bool overlap(const std::set<VariableId>& a, const std::set<VariableId>& b) {
  return std::ranges::any_of(a, [&](VariableId variable) { return b.contains(variable); });
}

Operands operands_of(const Plan& plan, const std::vector<ParallelLoop>& parallel_loops) {
  Operands operands;
  for (const ParallelLoop& parallel_loop : parallel_loops) {
    for (const ElementOp& element_op : parallel_loop.element_ops) operands.add(plan, element_op);
  }
  return operands;
}

}  // namespace

std::string ResidentTypes::rows(i64 units) const {
  return fmt::format("ByRow<Threads, {}, {}>", tiling.lanes, units);
}

std::string ResidentTypes::columns(i64 units) const {
  return fmt::format("ByColumn<Threads, {}, {}>", tiling.lanes, units);
}

std::string ResidentTypes::tile(const Shape& shape) const {
  return fmt::format("ResidentTile<{}, {}, {}>", rows(shape.rows), columns(shape.columns),
                     round_up(shape.columns, kQuad));
}

void BlockEmitter::Hazards::merge(const Hazards& other) {
  read.insert(other.read.begin(), other.read.end());
  written.insert(other.written.begin(), other.written.end());
}

std::string BlockEmitter::get_thread_layout(i64 units) const {
  if (partition_ != nullptr) return get_partitioned_layout(*partition_, units);
  return resident_config_ != nullptr ? resident_config_->get_thread_layout(units)
                                     : fmt::format("InMemory<Threads, {}>", units);
}

void BlockEmitter::declare_register_copies(const Routine& routine) {
  Operands all;
  for (const Ops* ops : {&routine.prologue, &routine.body}) {
    for_each_op(*ops, [&](const Op& op) {
      if (!is_synapse_work(op)) return;
      Operands operands = operands_of(plan_, to_parallel_loops(plan_, op));
      all.pre.merge(operands.pre);
      all.post.merge(operands.post);
    });
  }
  for (const VariableId variable : all.post) {
    text_.line("{} post_{}[{}::kRows];", printer_.type_of(variable), printer_.name(variable),
               resident_config_->rows(size_of(variable)));
  }
  for (const VariableId variable : all.pre) {
    if (resident_config_->by_column.contains(size_of(variable))) {
      text_.line("const auto& pre_{0} = {0};", printer_.name(variable));
      continue;
    }
    text_.line("{} pre_{}[{}::kSlots] = {{}};", printer_.type_of(variable), printer_.name(variable),
               resident_config_->columns(size_of(variable)));
    register_copies_.insert(variable);
    if (plan_.variables[variable].role != Variable::Role::temporary) changed(variable);
  }
}

void BlockEmitter::emit(const Ops& ops) {
  for (const Op& op : ops) emit(op);
  complete_exchanges();
}

void BlockEmitter::emit_repeated(const Ops& ops, const std::function<void()>& before,
                                 const std::function<void()>& after) {
  complete_exchanges();
  hazards_.merge(hazards_of(access_of(ops)));
  const Hazards either = hazards_;
  before();
  emit(ops);
  after();
  hazards_ = either;
}

void BlockEmitter::emit(const Op& op) {
  if (is_synapse_work(op)) return emit_synapses(op);
  match(
      op,
      [&](const ParallelLoop& parallel_loop) {
        parallel_loop.domain.is_sparse() ? emit_graph(parallel_loop) : emit_units(parallel_loop);
      },
      [](const auto& /*has a stage of its own*/) {},
      [&](const Scan& scan) {
        prepare(access_of(op), {});
        const Shape& shape = plan_.variables[scan.table].shape;
        text_.line("scan_rows<Threads, {}, {}>({});", shape.rows, shape.columns,
                   printer_.address_of(scan.table));
      },
      [&](const Branch& branch) { emit_branch(branch); },
      [&](const Loop& loop) {
        emit_repeated(
            loop.body,
            [&] {
              text_.line("HEBBLY_ROLLED");
              text_.line("while ({} != 0) {{", printer_.name(loop.condition));
            },
            [&] { text_.line("}}"); });
        // Now, and not after a branch around the loop, where every step would pay for it.
        if (overlap(hazards_.read, hazards_.written)) barrier();
      });
}

void BlockEmitter::emit_branch(const Branch& branch) {
  complete_exchanges();
  const Hazards before = hazards_;
  text_.line("if ({} != 0) {{", printer_.name(branch.condition));
  emit(branch.then);
  const Hazards after_then = std::exchange(hazards_, before);
  if (!branch.otherwise.empty()) text_.line("}} else {{");
  emit(branch.otherwise);
  text_.line("}}");
  hazards_.merge(after_then);
}

void BlockEmitter::emit_units(const ParallelLoop& parallel_loop) {
  if (parallel_loop.domain.is_scalar()) {
    for (const ElementOp& element_op : parallel_loop.element_ops) {
      prepare(access_of(element_op), {});
      emit_element_op(element_op, parallel_loop.domain, "Threads::thread() == 0");
    }
    return;
  }
  const Access access = access_of(Op(parallel_loop));
  prepare(access, {});
  const std::string layout = get_thread_layout(parallel_loop.domain.rows);
  for (const ElementOp& element_op : parallel_loop.element_ops) {
    if (element_op.is_reduction())
      text_.line("{0} partial_{1} = neutral<{0}>(Operator::{2});", real(element_op.is_f64),
                 printer_.name(element_op.target), name_of(element_op.combiner));
  }
  text_.line("{}::each([&](int slot, int i) {{", layout);
  for (const ElementOp& element_op : parallel_loop.element_ops)
    emit_element_op(element_op, parallel_loop.domain, layout + "::owns()");
  text_.line("}});");
  for (const ElementOp& element_op : parallel_loop.element_ops) {
    if (!element_op.is_reduction()) continue;
    const std::string buffer = reserve(element_op.is_f64, thread_group_.threads / kWarp);
    text_.line("publish_total<Operator::{}, Threads>({}, partial_{});",
               name_of(element_op.combiner), buffer, printer_.name(element_op.target));
    pending_writes_.push_back(
        {element_op.target,
         false,
         buffer,
         {fmt::format("{} = fetch_total<Operator::{}, Threads>({});",
                      printer_.name(element_op.target), name_of(element_op.combiner), buffer)}});
  }
  for (const VariableId variable : access.writes) changed(variable);
}

void BlockEmitter::emit_element_op(const ElementOp& element_op, const Shape& domain,
                                   const std::string& owns) {
  if (resident_config_ == nullptr || !is_operator(element_op.value, Operator::non_finite))
    return printer_.element_op(text_, element_op, domain, owns);
  text_.line("probe.touch({});", printer_.value(element_op.value->args[0], element_op.is_f64));
  probed_.push_back({domain, {element_op}});
}

void BlockEmitter::name_non_finite() {
  text_.line("if (probe.is_bad()) {{");
  for (const auto& [domain, element_ops, traversal] : probed_) {
    if (domain.is_units())
      text_.line("{}::each([&](int slot, int i) {{", get_thread_layout(domain.rows));
    printer_.element_op(text_, element_ops.front(), domain, "");
    if (domain.is_units()) text_.line("}});");
  }
  text_.line("}}");
}

void BlockEmitter::emit_synapses(const Op& op) {
  const std::vector<ParallelLoop> parallel_loops = to_parallel_loops(plan_, op);
  const Operands operands = operands_of(plan_, parallel_loops);
  prepare(access_of(op), operands.pre);
  for (const VariableId variable : operands.post) {
    if (broadcast_.insert(variable).second)
      text_.line("{0}::broadcast(post_{1}, {1});", resident_config_->rows(size_of(variable)),
                 printer_.name(variable));
  }
  // A product's terms all add to the parts that its first term declares.
  const std::vector<ElementOp>& element_ops = parallel_loops.front().element_ops;
  const std::string first_tile = resident_config_->tile(parallel_loops.front().domain);
  for (const ElementOp& element_op : element_ops) {
    if (!element_op.is_reduction()) continue;
    text_.line("{} partial_{}[{}::{}];", real(element_op.is_f64), printer_.name(element_op.target),
               first_tile, element_op.kind == ElementOp::Kind::reduce_rows ? "kRows" : "kColumns");
    text_.line("start_from_neutral<Operator::{}>(partial_{});", name_of(element_op.combiner),
               printer_.name(element_op.target));
  }
  for (const ParallelLoop& parallel_loop : parallel_loops)
    printer_.emit_tile_ops(text_, parallel_loop,
                           resident_config_->tile(parallel_loop.domain) + "{}");
  for (const ElementOp& element_op : element_ops) {
    if (element_op.kind == ElementOp::Kind::reduce_columns) publish_columns(element_op);
    if (element_op.kind != ElementOp::Kind::reduce_rows) continue;
    text_.line("{0}::reduce<Operator::{1}>({2}, partial_{2});",
               resident_config_->rows(size_of(element_op.target)), name_of(element_op.combiner),
               printer_.name(element_op.target));
    changed(element_op.target);
  }
}

void BlockEmitter::publish_columns(const ElementOp& element_op) {
  const i64 units = size_of(element_op.target);
  const Tiling& tiling = resident_config_->tiling;
  const i64 lines = tiling.block_threads() / kWarp + (tiling.blocks > 1 ? tiling.blocks : 0);
  const std::string buffer =
      reserve(element_op.is_f64, lines * tiling.columns(units) * tiling.lanes);
  const std::string how = fmt::format("Operator::{}, {}", name_of(element_op.combiner),
                                      resident_config_->columns(units));
  text_.line("publish_columns<{}>({}, partial_{});", how, buffer, printer_.name(element_op.target));
  PendingSharedWrite pending_write{
      element_op.target,
      false,
      buffer,
      {fmt::format("fetch_columns<{}, {}>({}, {});", how, get_thread_layout(units),
                   printer_.name(element_op.target), buffer)}};
  if (register_copies_.contains(element_op.target)) {
    pending_write.fetches.push_back(fmt::format("fetch_columns<{}, {}>(pre_{}, {});", how,
                                                resident_config_->columns(units),
                                                printer_.name(element_op.target), buffer));
  }
  pending_writes_.push_back(std::move(pending_write));
  broadcast_.erase(element_op.target);
}

// A changed source is posted at once, so that it can share a barrier with whatever needs one next.
void BlockEmitter::changed(VariableId variable) {
  broadcast_.erase(variable);
  if (!register_copies_.contains(variable)) return;
  const i64 units = size_of(variable);
  auto pending_write = std::ranges::find(pending_writes_, variable, &PendingSharedWrite::variable);
  if (pending_write == pending_writes_.end()) {
    const Tiling& tiling = resident_config_->tiling;
    const std::string buffer =
        reserve(plan_.variables[variable].is_f64, i64{tiling.columns(units)} * tiling.lanes);
    pending_write = pending_writes_.insert(
        pending_write, {variable,
                        true,
                        buffer,
                        {fmt::format("{}::fetch(pre_{}, {});", resident_config_->columns(units),
                                     printer_.name(variable), buffer)}});
  }
  text_.line("{}::publish({}, {});", get_thread_layout(units), pending_write->buffer,
             printer_.name(variable));
}

BlockEmitter::Hazards BlockEmitter::hazards_of(const Access& access) const {
  Hazards hazards{access.reads, access.writes};
  for (std::set<VariableId>* variables : {&hazards.read, &hazards.written}) {
    std::erase_if(*variables, [&](VariableId variable) {
      return plan_.variables[variable].role != Variable::Role::table &&
             !plan_.variables[variable].shape.is_sparse();
    });
  }
  // Two traversals may give one synapse to different threads.
  for (const VariableId written : hazards.written) {
    if (plan_.variables[written].shape.is_sparse()) hazards.read.insert(written);
  }
  return hazards;
}

void BlockEmitter::prepare(const Access& access, const std::set<VariableId>& as_sources) {
  const Hazards next = hazards_of(access);
  const std::set<VariableId> touched = access.touched();
  const bool waits =
      std::ranges::any_of(pending_writes_, [&](const PendingSharedWrite& pending_write) {
        return (pending_write.is_register_copy ? as_sources : touched)
            .contains(pending_write.variable);
      });
  if (waits || overlap(next.read, hazards_.written) || overlap(next.written, hazards_.read))
    barrier();
  hazards_.merge(next);
}

std::string BlockEmitter::reserve(bool is_f64, i64 count) {
  const int offset = pending_write_bytes_;
  pending_write_bytes_ += int(round_up(count * (is_f64 ? 8 : 4), 16));
  exchange_bytes_ = std::max(exchange_bytes_, pending_write_bytes_);
  return fmt::format("exchange.at<{}>({})", real(is_f64), offset);
}

void BlockEmitter::barrier() {
  text_.line("{}", barrier_of(thread_group_.blocks));
  hazards_ = {};
  if (pending_writes_.empty()) return;
  for (const PendingSharedWrite& pending_write : std::exchange(pending_writes_, {})) {
    for (const std::string& fetch : pending_write.fetches) text_.line("{}", fetch);
    if (pending_write.cleared != kNoId) hazards_.written.insert(pending_write.cleared);
  }
  if (std::exchange(pending_write_bytes_, 0) > 0) text_.line("exchange.flip();");
}

// Where control flow parts or meets, nothing is on its way.
void BlockEmitter::complete_exchanges() {
  if (!pending_writes_.empty()) barrier();
  broadcast_.clear();
}

}  // namespace hebbly::cuda

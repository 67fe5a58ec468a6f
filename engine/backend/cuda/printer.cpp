#include "engine/backend/cuda/printer.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <sstream>
#include <utility>

namespace hebbly::cuda {
namespace {

using Kind = Node::Kind;

std::string literal(double value) {
  return std::isfinite(value) ? fmt::format("{:#}", value)
                              : fmt::format("from_bits({:#x}ULL)", std::bit_cast<u64>(value));
}

// `step % 32` heads many steps, and takes a chain of slow instructions in float64.
bool is_step_cycle(const Expr& expr) {
  return is_operator(expr, Operator::modulo) && expr->args[0]->kind == Kind::load &&
         expr->args[0]->variable == kStepVariable && expr->args[1]->kind == Kind::constant &&
         op::in_range(expr->args[1]->value - 1, 0x1p31) != 0;
}

const char* unit_of(const Shape& shape) { return shape.is_scalar() ? "0" : "i"; }
const char* source_of(const Shape& shape) { return shape.is_synapses() ? "j" : "0"; }

}  // namespace

void CodeWriter::add(const std::string& line) {
  if (line.starts_with('}')) --depth_;
  text_.append(2 * depth_, ' ').append(line).push_back('\n');
  if (line.ends_with('{')) ++depth_;
}

void CodeWriter::append(const CodeWriter& other) {
  std::istringstream lines(other.text_);
  for (std::string line; std::getline(lines >> std::ws, line);) add(line);
}

const char* real(bool is_f64) { return is_f64 ? "double" : "float"; }

const char* barrier_of(i64 blocks) {
  return blocks == 1 ? "__syncthreads();" : "__cluster_barrier_arrive(); __cluster_barrier_wait();";
}

std::string draw_key(const Node& draw, bool is_f64) {
  return fmt::format("{} {} {}", draw.rng_site_id, draw.shared, is_f64);
}

void Operands::add(const Plan& plan, const ElementOp& element_op) {
  for_each_node(element_op.value, [&](const Node& node) {
    if (node.kind == Kind::pre) pre.insert(node.args[0]->variable);
    if (node.kind == Kind::post) post.insert(node.args[0]->variable);
  });
  for (const VariableId variable : access_of(element_op).touched()) {
    if (plan.is_matrix(variable)) matrices.insert(variable);
    if (plan.variables[variable].shape.is_scalar()) scalars.insert(variable);
  }
}

bool is_synapse_work(const Op& op) {
  const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
  return parallel_loop != nullptr
             ? parallel_loop->domain.is_synapses() && !parallel_loop->domain.is_sparse()
             : std::holds_alternative<Product>(op) || std::holds_alternative<ChunkProduct>(op);
}

std::vector<ParallelLoop> to_parallel_loops(const Plan& plan, const Op& op) {
  if (const auto* parallel_loop = std::get_if<ParallelLoop>(&op)) return {*parallel_loop};
  const auto& product = std::get<Product>(op);
  std::vector<ParallelLoop> parallel_loops;
  for (const auto& [matrix, operand, negative, count] : product.terms) {
    const Shape& shape = plan.variables[matrix].shape;
    const Expr values =
        at_end(product.transposed ? Kind::post : Kind::pre, plan.read(operand), shape);
    parallel_loops.push_back({shape,
                              {{.kind = product.transposed ? ElementOp::Kind::reduce_columns
                                                           : ElementOp::Kind::reduce_rows,
                                .target = product.target,
                                .value = plan.read(matrix) * (negative ? -values : values),
                                .is_f64 = plan.variables[matrix].is_f64,
                                .keeps_zeros = true}}});
  }
  return parallel_loops;
}

const char* Printer::type_of(VariableId variable) const {
  if (integers.contains(variable)) return "i64";
  const Variable& array = plan.variables[variable];
  return array.integer_bytes == 0 ? real(array.is_f64) : array.integer_bytes == 8 ? "i64" : "u32";
}

std::string Printer::element(VariableId variable, const Shape& shape) const {
  if (shape.is_sparse()) return address_of(variable) + "[synapse.position]";
  return name(variable) + (shape.is_scalar() ? "" : shape.is_units() ? "[slot]" : "[r][c]");
}

std::string Printer::name(VariableId variable) const {
  if (parameters == nullptr) return get_identifier(plan, variable);
  const auto [entry, is_new] = parameters->variable_names.try_emplace(
      variable, fmt::format("operand{}", parameters->variable_names.size()));
  if (is_new && plan.variables[variable].shape.is_scalar())
    declare_scalar(parameters->declarations, variable, true);
  return entry->second;
}

void Printer::declare_scalar(CodeWriter& text, VariableId scalar, bool is_preloaded) const {
  if (local_scalars.contains(scalar))
    return text.line("[[maybe_unused]] double {} = 0;", name(scalar));
  text.line("[[maybe_unused]] {} {} = *{};", is_preloaded ? "double" : "const double&",
            name(scalar), address_of(scalar));
}

std::string Printer::print_number(const char* purpose, const char* type, u64 value) const {
  if (parameters == nullptr)
    return value < 1U << 31 ? std::to_string(value) : fmt::format("{}({:#x}ULL)", type, value);
  parameters->values.push_back(value);
  return fmt::format(
      "{}({})", type,
      parameters->names.emplace_back(fmt::format("{}{}", purpose, parameters->names.size())));
}

std::string Printer::print_graph_layout(GraphId graph_id) const {
  const GraphLayout graph = layout.of_graph(plan, graph_id);
  const Wiring& wiring = graph.wiring;
  const bool shared = plan.sparse_projections[graph_id].shared;
  const auto size = [&](const char* purpose, u32 value) {
    return print_number(purpose, "u32", value);
  };
  const auto offset = [&](const char* purpose, i64 value) {
    return print_number(purpose, "i64", value);
  };
  const auto print_range = [&](UnitRange range) {
    return fmt::format("{{{}}}",
                       fmt::join({size("first", range.first), size("units", range.count)}, ", "));
  };
  const auto print_axis = [](GridAxis axis) {
    return fmt::format("{{{}, {}}}", axis.cell_count, axis.width);
  };
  // An input that is absent is a literal, so that the compiler removes the code that reads it.
  const auto print_input = [&](const CsrLayout& input) {
    if (input.row_offsets < 0) return std::string("{}");
    return fmt::format("{{{}}}", fmt::join({offset("input_offsets", input.row_offsets),
                                            offset("input_targets", input.targets),
                                            offset("input_numbers", input.numbers)},
                                           ", "));
  };
  const std::array wiring_fields{
      size("sources", wiring.sources),
      size("targets", wiring.targets),
      size("count", wiring.count),
      fmt::to_string(wiring.multiple),
      print_number("excludes_diagonal", "bool", wiring.excludes_diagonal),
      print_number("rng_site", "u64", wiring.rng_site_id),
      size("table_rows", wiring.rows),
      size("table_columns", wiring.columns),
      print_range(wiring.source_range),
      print_range(wiring.target_range),
      fmt::format("{{{}, {}, {}, {}}}", print_axis(wiring.grid.x), print_axis(wiring.grid.y),
                  print_axis(wiring.grid.z), wiring.grid.is_periodic)};
  const std::array fields{
      size("delay_count", graph.delay_count),
      size("min_delay", graph.min_delay_steps),
      size("capacity", graph.capacity),
      offset("table", graph.table),
      offset("row_offsets", graph.row_offsets),
      offset("target_array", graph.targets),
      offset("numbers", graph.numbers),
      offset("column_offsets", graph.column_offsets),
      offset("incoming", graph.incoming),
      offset("rows", graph.rows),
      print_input(graph.source_index),
      print_input(graph.target_index),
      print_input(graph.kept),
      print_input(graph.grown),
      graph.rewiring_count < 0 ? "-1" : offset("rewiring_count", graph.rewiring_count)};
  return fmt::format(
      "GraphView{{{{{{Wiring::Rule({}), {}}}, {}}}, agent.{}, agent.shared, agent.key({})}}",
      int(wiring.rule), fmt::join(wiring_fields, ", "), fmt::join(fields, ", "),
      shared ? "shared" : "memory", shared);
}

void Printer::define_graphs(CodeWriter& text) const {
  for (const GraphId graph_id : plan.sparse_projections.ids()) {
    text.line("HEBBLY_INLINE GraphView graph{}(const Agent& agent) {{", graph_id);
    text.line("return {};", print_graph_layout(graph_id));
    text.line("}}");
  }
}

std::string Printer::graph_view(GraphId graph) const {
  if (parameters == nullptr) return fmt::format("graph{}(agent)", graph);
  if (!std::exchange(parameters->has_graph, true))
    parameters->declarations.line("const GraphView graph = {};", print_graph_layout(graph));
  return "graph";
}

std::string Printer::event_list(VariableId table) const {
  const Shape& shape = plan.variables[table].shape;
  return fmt::format("EventList{{{}}}",
                     fmt::join({address_of(table), print_number("slots", "u32", shape.rows),
                                print_number("pitch", "u32", shape.columns)},
                               ", "));
}

std::string Printer::address_of(VariableId variable) const {
  if (in_shared.contains(variable))
    return fmt::format("in_shared<{}>({})", type_of(variable), in_shared.at(variable));
  return fmt::format("agent.{}<{}>({})",
                     plan.variables[variable].is_stored_once() ? "common" : "at", type_of(variable),
                     print_number("offset", "i64", layout.offsets[variable]));
}

void Printer::open_kernel(CodeWriter& text, const Kernel& kernel) const {
  text.line(
      "extern \"C\" __global__ void __launch_bounds__({}, 1){} {}(const Arguments arguments) {{",
      kernel.threads,
      kernel.is_cluster ? fmt::format(" __cluster_dims__({}, 1, 1)", kernel.blocks_per_agent) : "",
      kernel.name);
  text.line("const Agent agent(arguments, blockIdx.x / {});", kernel.blocks_per_agent);
  text.line("[[maybe_unused]] const int steps = arguments.steps;");
}

std::string Printer::value(const Expr& expr, bool is_f64) const {
  const bool has_type =
      expr->kind == Kind::apply
          ? !integers.is_integer_operation(expr)
          : expr->kind == Kind::load && std::string_view(type_of(expr->variable)) == real(is_f64);
  return has_type ? raw(expr, is_f64) : fmt::format("{}({})", real(is_f64), raw(expr, is_f64));
}

std::string Printer::print_integer(const Expr& expr) const {
  return fmt::format("i64({})", raw(expr, true));
}

std::string Printer::raw(const Expr& expr, bool is_f64) const {
  switch (expr->kind) {
    case Kind::constant:
      if (parameters == nullptr) return literal(expr->value);
      return fmt::format("from_bits({})",
                         print_number("constant", "u64", std::bit_cast<u64>(expr->value)));
    case Kind::load:
      return element(expr->variable, expr->shape);
    case Kind::pre:
      return fmt::format("pre_{}[c]", name(expr->args[0]->variable));
    case Kind::post:
      return fmt::format("post_{}[r]", name(expr->args[0]->variable));
    case Kind::index:
      return expr->transposed ? "j" : "i";
    case Kind::pending:
      return fmt::format("pending_{}[r][c]", name(expr->args[1]->variable));
    case Kind::delay_steps:
      return "double(synapse.delay_steps)";
    case Kind::number:
      return expr->transposed ? "double(synapse.position)" : "double(synapse.number)";
    case Kind::off_diagonal:
      return "i != j";
    case Kind::draw:
      return draw(*expr, is_f64);
    case Kind::gather:
      return fmt::format("{}[i64({}) * {} + i64({})]", address_of(expr->variable),
                         raw(expr->args[0], true),
                         print_number("pitch", "i64", plan.variables[expr->variable].shape.columns),
                         raw(expr->args[1], true));
    default: {
      const bool is_integer = integers.is_integer_operation(expr);
      if (is_step && is_step_cycle(expr))
        return fmt::format("{}(now % {})", is_integer ? "i64" : "double",
                           i64(expr->args[1]->value));
      std::vector<std::string> args;
      for (const Expr& arg : expr->args)
        args.push_back(is_integer ? print_integer(arg) : value(arg, is_f64));
      return fmt::format("op::{}({})", name_of(expr->op), fmt::join(args, ", "));
    }
  }
}

std::string Printer::draw(const Node& draw, bool is_f64) const {
  const std::string key = fmt::format("agent.key({})", draw.shared);
  const auto print_function = [&](const std::string& function) {
    return outlined_draws.contains(draw.distribution) ? fmt::format("call_outlined<{}>", function)
                                                      : function;
  };
  if (draw.distribution == Distribution::permuted) {
    return fmt::format("{}({}, {}, {})", print_function("permuted_at"), key,
                       value(draw.args[0], true), value(draw.args[1], true));
  }
  if (const auto ahead = prefetched_draws.find(draw_key(draw, is_f64));
      ahead != prefetched_draws.end()) {
    return fmt::format("{}[{}]", ahead->second, unit_of(draw.shape));
  }
  const bool by_number =
      draw.shape.is_sparse() && plan.sparse_projections[draw.shape.graph].repeats_pairs();
  const std::string where = fmt::format(
      "stream_of({}, {}, {}, {}), {}, {}", key, print_number("rng_site", "u64", draw.rng_site_id),
      name(kStepVariable), print_integer(draw.args.back()),
      by_number ? "synapse.number" : unit_of(draw.shape), by_number ? "0" : source_of(draw.shape));
  if (draw.distribution == Distribution::binomial)
    return fmt::format("{}({}, {})", print_function("binomial_at"), where,
                       fmt::join({value(draw.args[0], true), value(draw.args[1], true)}, ", "));
  if (draw.distribution > Distribution::normal)
    return fmt::format(
        "{}({}, {})",
        print_function(draw.distribution == Distribution::gamma ? "gamma_at" : "poisson_at"), where,
        value(draw.args[0], true));
  const char* const name = draw.distribution == Distribution::normal ? "normal" : "uniform";
  return fmt::format("{}({})", print_function(fmt::format("{}_at<{}>", name, real(is_f64))), where);
}

void Printer::element_op(CodeWriter& text, const ElementOp& element_op, const Shape& domain,
                         const std::string& owns) const {
  const std::string result = value(element_op.value, element_op.is_f64);
  if (element_op.kind == ElementOp::Kind::assign) {
    text.line("{} = {}({});", element(element_op.target, domain), type_of(element_op.target),
              integers.contains(element_op.target) ? raw(element_op.value, true) : result);
  } else if (element_op.kind == ElementOp::Kind::check) {
    text.line("note_fault(site, {} != 0, {});", result,
              print_number("site", "int", element_op.site));
  } else if (element_op.kind == ElementOp::Kind::append_event) {
    text.line("if ({} && {} != 0) add_event({}, u64({}), i);", owns, result,
              event_list(element_op.target), raw(element_op.row, true));
  } else if (element_op.kind == ElementOp::Kind::set_event_bit) {
    text.line(
        "if (const unsigned bit = {} - {}; {} && bit < {} && {} != 0) atomicOr({} + i64({}) + bit "
        "/ 32, 1U << bit % 32);",
        unit_of(domain), element_op.first, owns, element_op.count, result,
        address_of(element_op.target), raw(element_op.row, true));
  } else if (element_op.kind == ElementOp::Kind::count_edge ||
             element_op.kind == ElementOp::Kind::insert_edge) {
    text.line("{}.{}(synapse, {});", graph_view(domain.graph),
              element_op.kind == ElementOp::Kind::count_edge ? "count_edge" : "insert_edge",
              result);
  } else if (element_op.kind == ElementOp::Kind::store && domain.is_sparse() &&
             !plan.sparse_projections[domain.graph].is_full()) {
    text.line("{}[i64({}) + synapse.position] = {}({});", address_of(element_op.target),
              raw(element_op.row, true), type_of(element_op.target), result);
  } else if (element_op.kind == ElementOp::Kind::store) {
    const std::string unit = fmt::format("{} - {}", unit_of(domain), element_op.first);
    const bool whole = element_op.first == 0 && element_op.count >= domain.rows;
    const bool is_transposed = plan.variables[element_op.target].is_transposed;
    text.line("if ({}{}) {}[i64({}) * {} + i64({}) * {} + {}] = {}({});", owns,
              whole ? "" : fmt::format(" && unsigned({}) < {}", unit, element_op.count),
              address_of(element_op.target), raw(element_op.row, true), element_op.pitch,
              is_transposed ? source_of(domain) : unit,
              is_transposed ? element_op.pitch : domain.columns,
              is_transposed ? unit : source_of(domain), type_of(element_op.target), result);
  } else {
    const std::string part = fmt::format("partial_{}{}", name(element_op.target),
                                         element_op.kind == ElementOp::Kind::reduce        ? ""
                                         : element_op.kind == ElementOp::Kind::reduce_rows ? "[r]"
                                                                                           : "[c]");
    if (element_op.combiner == Operator::add && is_operator(element_op.value, Operator::multiply)) {
      text.line("if ({0}) {1} = op::multiply_add({2}, {3}, {1});", owns, part,
                value(element_op.value->args[0], element_op.is_f64),
                value(element_op.value->args[1], element_op.is_f64));
    } else {
      text.line("if ({0}) {1} = op::{2}({1}, {3});", owns, part, name_of(element_op.combiner),
                result);
    }
  }
}

void Printer::emit_tile_ops(CodeWriter& text, const ParallelLoop& parallel_loop,
                            const std::string& tile) const {
  const bool ignores_edge =
      std::ranges::all_of(parallel_loop.element_ops,
                          [](const ElementOp& element_op) { return element_op.keeps_zeros; });
  text.line("{}({}, [&](int r, int c, int i, int j) {{",
            ignores_edge ? "each_slot" : "each_synapse", tile);
  for (const ElementOp& each : parallel_loop.element_ops)
    element_op(text, each, parallel_loop.domain, "true");
  text.line("}});");
}

}  // namespace hebbly::cuda

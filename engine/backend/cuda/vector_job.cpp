#include "engine/backend/cuda/vector_job.hpp"

#include "engine/plan/pending.hpp"
#include "kernels/cuda/launch.hpp"

namespace hebbly::cuda {

namespace {

std::string print_small_product(const VectorJob& job, const Printer& printer,
                                const std::string& block) {
  using enum ChunkProduct::Kind;
  // A table's rows are the columns of a matrix.
  const auto print_matrix = [&](VariableId variable, bool is_transposed) {
    const Variable& array = printer.plan.variables[variable];
    const Storage& storage = printer.layout.storage[variable];
    const bool is_column_major = array.is_table() || printer.plan.by_source.contains(variable);
    const i64 pitch = array.is_table() ? array.shape.columns
                                       : std::max(storage.row_stride, storage.column_stride);
    return fmt::format("MatrixView<{}, {}>{{{}, {}}}", printer.type_of(variable),
                       is_column_major != is_transposed, printer.address_of(variable),
                       printer.print_number("pitch", "int", pitch));
  };
  const bool transposes_left = job.product_kind == backward;
  const bool is_outer = job.product_kind == outer || job.product_kind == accumulate_outer;
  const Shape& left = printer.plan.variables[job.vectors].shape;
  // A chunk's forward product also takes the unused rows of its tables, whose results no step
  // reads.
  const std::string inner =
      is_outer && job.count != kNoId
          ? fmt::format("int({})", printer.name(job.count))
          : printer.print_number("inner", "int", transposes_left ? left.rows : left.columns);
  return fmt::format("multiply_tile({}, {{{}, {}, {}}}, {}, {}, {}, {});", block,
                     printer.print_number("rows", "int", job.length),
                     printer.print_number("columns", "int", job.max_count), inner,
                     job.product_kind == accumulate_outer, print_matrix(job.target, false),
                     print_matrix(job.vectors, transposes_left),
                     print_matrix(job.operand, !is_outer));
}

}  // namespace

i64 get_vector_capacity(const Plan& plan, const ChunkProduct& product) {
  const Shape& vectors = plan.variables[product.by_target].shape;
  return product.count == kNoId ? vectors.columns : vectors.rows;
}

VectorJob make_small_product(const Plan& plan, const ChunkProduct& product) {
  const bool is_outer = product.result() == product.matrix;
  const bool is_backward = product.kind == ChunkProduct::Kind::backward;
  const Shape& shape = plan.variables[product.matrix].shape;
  return {.kind = VectorJob::Kind::small_product,
          .target = product.result(),
          .vectors = is_outer ? product.by_target : product.matrix,
          .operand = is_backward ? product.by_target : product.by_source,
          .length = is_backward ? shape.columns : shape.rows,
          .max_count = is_outer ? shape.columns : get_vector_capacity(plan, product),
          .count = product.count,
          .product_kind = product.kind};
}

Access VectorJob::access() const {
  Access access{{vectors, operand, count}, {target}};
  access.reads.erase(kNoId);
  return access;
}

i64 VectorJob::blocks() const {
  switch (kind) {
    case Kind::sum_active:
      return divide_up(length, kSliceTargets) *
             divide_up(max_count, slice_sources(length, max_count));
    case Kind::sum_vectors:
      return divide_up(length, kSumTargets);
    case Kind::dot_vectors:
      return divide_up(max_count, dots_per_block(length));
    case Kind::small_product:
      return divide_up(length, kProductTile) * divide_up(max_count, kProductTile);
    default:
      return divide_up(length, kSweepThreads);
  }
}

std::string VectorJob::call(const Printer& printer, const std::string& block) const {
  if (kind == Kind::small_product) return print_small_product(*this, printer, block);
  const auto pitch_of = [&](VariableId variable) {
    const Variable& array = printer.plan.variables[variable];
    return array.is_table() ? array.shape.columns : round_up(length, kQuad);
  };
  const std::string out = printer.address_of(target);
  if (kind == Kind::clear_diagonal)
    return fmt::format("clear_diagonal<{}>({}, {});", length, block, out);
  const std::string last = operand == kNoId ? "" : ", " + printer.address_of(operand);
  if (kind == Kind::sum_active) {
    return fmt::format("sum_active<{}, {}, {}>({}, {}, {}{});", length, max_count, pitch_of(target),
                       block, out, printer.address_of(vectors), last);
  }
  return fmt::format(
      "{}_vectors<{}, {}>({}, {}, {}, {}{});", kind == Kind::sum_vectors ? "sum" : "dot", length,
      pitch_of(vectors), block, out, printer.address_of(vectors),
      count == kNoId ? std::to_string(max_count) : fmt::format("int({})", printer.name(count)),
      last);
}

std::vector<VectorJob> jobs_of(Plan& plan, const Product& product) {
  using Kind = VectorJob::Kind;
  const Product::Term& term = product.terms.front();
  const Variable vectors = plan.variables[term.matrix];
  const i64 length = plan.variables[product.transposed ? term.operand : product.target].shape.rows;
  const i64 max_count = vectors.is_table() ? vectors.shape.rows : vectors.shape.columns;
  VectorJob job{Kind::dot_vectors, product.target, term.matrix, term.operand, length,
                max_count,         term.count};
  if (product.transposed) return {job};
  job.kind = vectors.is_table() ? Kind::sum_vectors : Kind::sum_active;
  const i64 slices = divide_up(max_count, slice_sources(length, max_count));
  if (vectors.is_table() || slices == 1) return {job};
  job.target = add_vector_table(plan, slices, length, vectors.is_f64);
  return {job, {Kind::sum_vectors, product.target, job.target, kNoId, length, slices}};
}

}  // namespace hebbly::cuda

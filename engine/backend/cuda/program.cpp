#include "engine/backend/cuda/program.hpp"

#include "engine/backend/cuda/compiler.hpp"
#include "engine/backend/cuda/persistent.hpp"

namespace hebbly::cuda {
namespace {

Storage get_dense_storage(const Plan& plan, VariableId variable) {
  const Shape& shape = plan.variables[variable].shape;
  const i64 rows = round_up(shape.rows, kQuad);
  const i64 columns = shape.is_units() ? 1 : round_up(shape.columns, kQuad);
  const bool is_by_source = plan.by_source.contains(variable);
  return {shape.rows, shape.columns, is_by_source ? 1 : columns, is_by_source ? rows : 1,
          rows * columns};
}

}  // namespace

Program::Program(const Plan& scheduled, const ScheduleConfig& config, StagedPlan stages)
    : plan(scheduled), staged(std::move(stages)), layout(plan, get_dense_storage, staged.access) {
  layout.close(plan);
  CodeWriter text;
  if (config.persistent) text.line("#define HEBBLY_PERSISTENT");
  text.line("#include \"kernels/cuda/resident.cuh\"");
  text.line("#include \"kernels/cuda/by_source.cuh\"");
  text.line("#include \"kernels/cuda/build.cuh\"");
  text.line("#include \"kernels/cuda/persistent.cuh\"");
  text.line("#include \"kernels/cuda/small_product.cuh\"");
  text.line("using namespace hebbly;");
  text.line("using namespace hebbly::cuda;");
  Printer(plan, layout).define_graphs(text);
  const size_t function_count = emit_stages(plan, layout, config, staged, text);
  if (config.persistent) emit_persistent_kernels(plan, layout, *config.persistent, staged, text);
  if (config.resident) resident = emit_resident(plan, layout, {*config.resident}, text);
  if (config.persistent && function_count > config.persistent->max_jointly_compiled_stages)
    text.line("{}", kSeparateCompilationMark);
  source = text.string();
}

}  // namespace hebbly::cuda

#include "engine/plan/schedule_config.hpp"

#include <nlohmann/json.hpp>

namespace hebbly {

std::string ScheduleConfig::to_json(const Plan& plan) const {
  using Object = nlohmann::ordered_json;
  const auto describe_tiling = [](const cuda::Tiling& tiling) {
    return Object{{"threads", tiling.threads}, {"lanes", tiling.lanes}, {"blocks", tiling.blocks}};
  };
  Object matrices = Object::object();
  for (const VariableId matrix : deferral.by_source) {
    matrices[plan.variables[matrix].name] = {
        {"deferred_terms", deferral.terms.contains(matrix) ? deferral.terms.at(matrix) : 0},
        {"is_precomputed", deferral.precomputed.contains(matrix)}};
  }
  Object object{{"defers_spatial_reductions", sampling.defers_spatial_reductions},
                {"compensates_sums", sampling.compensates_sums},
                {"chunk_steps",
                 deferral.terms.empty() && deferral.precomputed.empty() ? 0 : deferral.chunk_steps},
                {"by_source", matrices},
                {"unrolled_steps", unrolled_steps}};
  for (const auto& [graph, max_entries] : target_logs.max_entries) {
    object["target_logs"][plan.sparse_projections[graph].name] = {
        {"max_entries", max_entries}, {"is_adaptive", target_logs.is_adaptive}};
  }
  if (thread_group) object["thread_group"] = describe_tiling(*thread_group);
  if (resident) {
    object["resident"] = {{"tiling", describe_tiling(resident->tiling)},
                          {"by_column", resident->by_column},
                          {"shared_rows", resident->shared_rows},
                          {"table_bytes", resident->table_bytes}};
  }
  for (const MatrixGroup& group : decay_groups) {
    Object& names = object["decay_groups"].emplace_back();
    for (const VariableId matrix : group) names.push_back(plan.variables[matrix].name);
  }
  if (persistent) {
    object["persistent"] = {
        {"max_sparse_blocks", persistent->max_sparse_blocks},
        {"max_small_product", persistent->max_small_product},
        {"max_chunk_product", persistent->max_chunk_product},
        {"max_jointly_compiled_stages", persistent->max_jointly_compiled_stages},
        {"max_serial_blocks", persistent->max_serial_blocks}};
  }
  if (partition) {
    object["partition"] = {{"units_per_block", partition->units_per_block},
                           {"block_count", partition->block_count}};
  }
  if (update_log) {
    object["update_log"] = {{"general_rule_steps", update_log->general_rule_steps},
                            {"factored_rule_steps", update_log->factored_rule_steps}};
  }
  return object.dump();
}

}  // namespace hebbly

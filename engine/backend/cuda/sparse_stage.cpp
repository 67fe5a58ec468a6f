// Writes a stage of sparse jobs. The code's size grows with the number of different forms of job,
// and not with the number of projections.
#include <algorithm>

#include "engine/backend/cuda/parameterized_code.hpp"
#include "engine/backend/cuda/sparse_job.hpp"

namespace hebbly::cuda {
namespace {

struct JobForm {
  ParameterizedCode code;
  std::vector<i64> block_counts;  // by job
};

std::vector<JobForm> group_by_form(const Printer& printer, const std::vector<SparseJob>& jobs) {
  std::vector<JobForm> forms;
  std::map<std::string, size_t> indices;
  for (const SparseJob& job : jobs) {
    ParameterizedCode code = parameterize(printer, [&](const Printer& parameterizing) {
      CodeWriter body;
      job.emit(body, parameterizing);
      return body;
    });
    const auto [entry, is_new] = indices.try_emplace(code.text.string(), forms.size());
    if (is_new) forms.emplace_back();
    forms[entry->second].code.add_instance(std::move(code));
    forms[entry->second].block_counts.push_back(job.count_blocks(printer.plan));
  }
  return forms;
}

// Returns the block after the form's last.
i64 emit_form(CodeWriter& text, JobForm form, i64 first_block) {
  std::string job_index = "0";
  i64 end_block = first_block;
  for (size_t job = 0; job < form.code.instances.size(); ++job) {
    if (job > 0) job_index += fmt::format(" + (block >= {})", end_block);
    form.code.instances[job].append_range(std::array{u64(end_block), u64(form.block_counts[job])});
    end_block += form.block_counts[job];
  }
  form.code.names.append_range(std::array{"first_block", "block_count"});
  text.line("if (block - {}U < {}U) {{", first_block, end_block - first_block);
  form.code.define_table(text, "static", "parameters");
  form.code.declare_parameters(text, "parameters[" + job_index + "]");
  text.line(
      "const ThreadRange threads = get_job_threads(block - u32(first_block), u32(block_count));");
  text.append(form.code.text);
  text.line("}}");
  return end_block;
}

}  // namespace

i64 emit_sparse_jobs(CodeWriter& text, const Printer& printer, const std::vector<SparseJob>& jobs,
                     i64 max_blocks) {
  std::vector<JobForm> forms = group_by_form(printer, jobs);
  i64 requested = 0;
  for (const JobForm& form : forms)
    requested += std::ranges::fold_left(form.block_counts, 0LL, std::plus());
  // Each job keeps one block, and the rest are divided in proportion.
  const i64 spare = std::max(max_blocks - std::ssize(jobs), 0LL);
  i64 block_count = 0;
  for (JobForm& form : forms) {
    for (i64& count : form.block_counts) count = std::min(count, 1 + count * spare / requested);
    block_count = emit_form(text, std::move(form), block_count);
  }
  return block_count;
}

}  // namespace hebbly::cuda

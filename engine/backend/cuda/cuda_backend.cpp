#include "engine/backend/cuda/cuda_backend.hpp"

#include <algorithm>

#include "engine/backend/cuda/launch_report.hpp"
#include "engine/backend/cuda/launcher.hpp"

namespace hebbly::cuda {
namespace {

class CudaBackend : public Backend {
 public:
  CudaBackend(const Plan& plan, const ScheduleConfig& config, const StagedPlan& stages,
              std::shared_ptr<Device> device)
      : device_(std::move(device)), limits_(device_->limits()), program_(plan, config, stages) {}

  [[nodiscard]] const Layout& layout() const override { return program_.layout; }
  [[nodiscard]] i64 free_bytes() const override { return device_->free_bytes(); }

  [[nodiscard]] i64 largest_wave() const override {
    i64 most = limits_.cluster_blocks;
    for_each_stage(program_.staged, [&](const Stage& stage) {
      most = std::max(most, stage.kernel.blocks_per_agent);
    });
    return kMaxBlocks / most;
  }

  [[nodiscard]] Description describe() const override {
    Description description{"cuda (" + device_->name() + ")"};
    if (module_.get_usage) description.kernels = list_kernels(program_, module_);
    description.launches_per_step = count_launches_per_step(program_);
    description.source = program_.source;
    return description;
  }

  [[nodiscard]] bool exceeds_shared_memory() const override {
    return program_.resident && program_.resident->shared_bytes > limits_.shared_bytes;
  }

  [[nodiscard]] int get_spilled_bytes() const override {
    return program_.resident ? module_.get_usage(program_.resident->name).local_bytes : 0;
  }

  void compile() override {
    module_ = device_->compile(program_.source);
    for_each_stage(program_.staged, [&](const Stage& stage) {
      if (stage.kind == Stage::Kind::blas) device_->load_blas();
    });
  }

  void start(i64 agents, i64 stride) override {
    launcher_.reset();
    allocate_shared();
    launcher_ =
        std::make_unique<Launcher>(*device_, program_, module_, shared_.get(), agents, stride);
  }

  void upload_tables(const TableFilter& filter) override {
    if (!shared_) return;
    layout().fill_shared(
        program_.plan, filter, false, [&](i64 offset, std::span<const std::byte> bytes) {
          device_->upload({shared_.get() + offset, std::ssize(bytes)}, bytes.data());
        });
  }

  DeviceMemory acquire_device_memory() override {
    allocate_shared();
    const Region agents = launcher_ ? launcher_->region(0, 0) : Region{};
    return {shared_.get(), agents.start, agents.pitch};
  }

  void stop() override {
    launcher_.reset();
    shared_.reset();
  }

  void write(i64 offset, i64 bytes, const std::byte* from) override {
    device_->upload(launcher_->region(offset, bytes), from);
  }
  void read(i64 offset, i64 bytes, std::byte* to) override {
    device_->download(to, launcher_->region(offset, bytes));
  }
  void read_shared(i64 offset, i64 bytes, std::byte* to) override {
    device_->download(to, {shared_.get() + offset, bytes});
  }
  void run(std::span<const Command> commands) override { launcher_->run(commands); }

 private:
  void allocate_shared() {
    if (shared_) return;
    shared_ = device_->allocate(layout().shared_bytes + 1);
    upload_tables({});
  }

  std::shared_ptr<Device> device_;
  Limits limits_;
  Program program_;
  Module module_;
  std::shared_ptr<char> shared_;
  std::unique_ptr<Launcher> launcher_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Plan& plan, const ScheduleConfig& config,
                                      const StagedPlan& stages, std::shared_ptr<Device> device) {
  return std::make_unique<CudaBackend>(plan, config, stages, std::move(device));
}

}  // namespace hebbly::cuda

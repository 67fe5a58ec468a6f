// A Device with no GPU: the host compiler builds the very same kernel text, and fibres run it.
#pragma once

#include "engine/backend/cuda/device.hpp"
#include "tests/support/fibres.hpp"

namespace hebbly::testing {

class HostDevice : public cuda::Device {
 public:
  explicit HostDevice(cuda::Limits limits = {});

  [[nodiscard]] cuda::Limits limits() const override { return limits_; }
  [[nodiscard]] std::string name() const override { return "host"; }
  [[nodiscard]] i64 free_bytes() const override { return 1LL << 32; }
  cuda::Module compile(const std::string& source) override;
  std::shared_ptr<char> allocate(i64 bytes) override;
  void upload(const cuda::Region& to, const void* from) override;
  void download(void* to, const cuda::Region& from) override;
  void launch(const cuda::Launch& launch) override;
  [[nodiscard]] i64 count_concurrent_blocks(const cuda::Launch& /*launch*/) const override {
    return concurrent_blocks;
  }
  void load_blas() override { has_blas_ = true; }
  void multiply(const cuda::MatrixProduct& product) override;
  std::function<void()> make_graph(const std::function<void()>& issue) override;
  void wait() override {}

  // For tests that look at the text, plant a bug in it, or stand in for the compiler's report.
  std::function<void(std::string& source)> edit;
  cuda::KernelUsage usage;
  i64 concurrent_blocks = 7;  // at most kPortableCluster
  i64 launches = 0;
  i64 replays = 0;
  std::vector<cuda::MatrixProduct> products;

 private:
  void check_bounds(const cuda::Region& region) const;

  cuda::Limits limits_;
  bool has_blas_ = false;
  std::vector<std::function<void()>>* recording_ = nullptr;
  Fibres fibres_;
  std::map<const char*, i64> allocations_;
  std::vector<std::shared_ptr<char>> shared_;  // of each block of a cluster
};

}  // namespace hebbly::testing

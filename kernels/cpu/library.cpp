#include "kernels/cpu/packets.hpp"

const hebbly::cpu::Kernels* hebbly_cpu_kernels() {
  static const hebbly::cpu::Kernels kernels = [] {
    hebbly::cpu::Kernels all{};
#if defined(__AVX2__)
    all.vector_bytes = sizeof(hebbly::cpu::Packet<float>);
#endif
    add_elementwise_kernels(all);
    add_draw_kernels(all);
    add_array_kernels(all);
    add_weight_kernels(all);
    add_traversal_kernels(all);
    add_synapse_kernels(all);
    add_spectrum_kernels(all);
    return all;
  }();
  return &kernels;
}

// Where an assembled loop has each value: in a register, on the stack, or behind a pointer.
#pragma once

#include <algorithm>
#include <set>
#include <span>

#include "engine/backend/cpu/instructions.hpp"
#include "engine/backend/cpu/tiled_loop.hpp"

namespace hebbly::cpu {

constexpr int kWindowBits = 30;  // an instruction reaches 2 GiB from its pointer
constexpr i64 kStackSlot = 64;
constexpr i64 kPrefetchDistance = 4096;  // bytes, in a matrix with long columns

// A kernel gets its call in rdi and its frame in rsi. Then rax counts units up to rcx, rdx counts
// lines down, and r11 is spare. A callee must save all pointers but the first three.
inline const std::array kPointers = [] {
  using namespace Xbyak::util;
  return std::array{r8, r9, r10, rbx, r12, r13, r14, r15};
}();
constexpr size_t kUnsavedPointers = 3;

// Slots that move together from tile to tile share a pointer.
struct AddressStream {
  explicit AddressStream(const Slot& slot)
      : memory_space(slot.memory_space),
        window(slot.offset >> kWindowBits << kWindowBits),
        unit_stride(slot.unit_stride),
        line_stride(slot.line_stride),
        row_index_offset(slot.row_index_offset),
        row_stride(slot.row_stride) {}
  auto operator<=>(const AddressStream&) const =
      default;  // NOLINT(modernize-use-nullptr): a false alarm

  Slot::MemorySpace memory_space;
  i64 window, unit_stride, line_stride, row_index_offset, row_stride;
};

// The base of the class that writes a loop. `now_` is the index of the call being written.
class RegisterAllocator {
 protected:
  using Vector = Instructions::Vector;
  struct Held {
    Slot slot;
    bool is_in_memory;
  };
  static constexpr int kTotal =
      Instructions::kReserved;  // the register that sums the values to check

  RegisterAllocator(Xbyak::CodeGenerator& code, int vector_bytes, std::vector<TileCall> calls)
      : code_(code),
        calls_(std::move(calls)),
        is_scalar_(calls_[0].is_scalar()),
        uses_f64_(calls_[0].uses_f64()),
        instructions_(code, is_scalar_ ? 8 : vector_bytes, uses_f64_),
        held_(instructions_.registers()) {}

  // Before `slot` gets a new value.
  void invalidate(const Slot& slot) {
    for (std::optional<Held>& held : held_) {
      if (held && held->slot == slot) held.reset();
    }
  }

  [[nodiscard]] bool is_written_later(const Slot& slot) const {
    return std::ranges::contains(std::span(calls_).subspan(now_ + 1), slot, &TileCall::out);
  }

  [[nodiscard]] bool is_read_later(const Slot& slot) const {
    return next_use(slot, now_ + 1) < calls_.size();
  }

  [[nodiscard]] bool is_last_read(const Slot& slot) const {
    return calls_[now_].out == slot || !is_read_later(slot);
  }

  // A scalar that is broadcast once, before the loop.
  [[nodiscard]] bool is_fixed(const Slot& slot) const {
    return !is_scalar_ && slot.scalar && slot.line_stride == 0;
  }

  std::optional<int> find_pinned_register(const Slot& slot) {
    if (!is_fixed(slot)) return std::nullopt;
    place_in(streams_, AddressStream(slot));
    const size_t number = place_in(fixed_, slot);
    return number < most_pinned() ? std::optional(pinned(number)) : std::nullopt;
  }

  [[nodiscard]] std::optional<int> find_register(const Slot& slot) const {
    const auto found = std::ranges::find_if(
        held_, [&](const std::optional<Held>& held) { return held && held->slot == slot; });
    return found != held_.end() ? std::optional(int(found - held_.begin())) : std::nullopt;
  }

  // Whether the result of the present call may take the register of its operand `slot`.
  bool is_reusable(const Slot& slot) { return !find_pinned_register(slot) && is_last_read(slot); }

  // Whether the present call should read `slot` from memory, and not load it into a register.
  bool is_memory_operand(const Slot& slot) {
    if (is_scalar_ || find_pinned_register(slot) || find_register(slot)) return false;
    return is_fixed(slot) ||
           (!slot.scalar && slot.is_f64 == uses_f64_ && !is_prefetched(slot) && is_last_read(slot));
  }

  static bool is_prefetched(const Slot& slot) { return slot.line_stride >= kPrefetchDistance / 2; }

  Xbyak::RegExp locate_vector(const Slot& slot) {
    return is_fixed(slot) || !slot.has_address() ? stack_slot(slot) : address_of(slot);
  }

  Vector fetch(const Slot& slot) {
    if (const auto number = find_pinned_register(slot)) return instructions_.vector(*number);
    const std::optional<int> found = find_register(slot);
    const int number = found ? *found : free_register();
    const Vector vector = instructions_.vector(number);
    locked_.insert(number);
    if (found) return vector;
    held_[number] = {slot, true};
    if (is_fixed(slot) || !slot.has_address()) {
      instructions_.load(vector, stack_slot(slot), uses_f64_);
    } else if (slot.scalar && !is_scalar_) {
      instructions_.broadcast(vector, address_of(slot), slot.is_f64);
    } else {
      instructions_.load(vector, address_of(slot), slot.is_f64);
      if (is_prefetched(slot))
        code_.prefetcht0(Xbyak::util::ptr[address_of(slot) + kPrefetchDistance]);
    }
    return vector;
  }

  // The one whose value is needed last, or never.
  int free_register() {
    int best = 0;
    size_t furthest = 0;
    for (int number = kTotal + 1; number <= pinned(most_pinned()); ++number) {
      const size_t use = held_[number] ? next_use(held_[number]->slot, now_) : SIZE_MAX;
      if (!locked_.contains(number) && use >= furthest) best = number, furthest = use;
    }
    if (furthest < calls_.size() && !held_[best]->is_in_memory) write_back(best);
    held_[best].reset();
    locked_.insert(best);
    return best;
  }

  [[nodiscard]] size_t next_use(const Slot& slot, size_t first) const {
    for (size_t k = first; k < calls_.size(); ++k) {
      if (std::ranges::contains(calls_[k].in, slot)) return k;
      if (calls_[k].out == slot) break;
    }
    return calls_.size();
  }

  void write_back(int number) {
    const Slot& slot = held_[number]->slot;
    instructions_.store(slot.has_address() ? address_of(slot) : stack_slot(slot),
                        instructions_.vector(number), slot.is_f64);
    held_[number]->is_in_memory = true;
  }

  // The last registers hold the first scalars for the whole loop. Half are left for the values.
  [[nodiscard]] size_t most_pinned() const {
    return is_scalar_ ? 0 : held_.size() / 2 - Instructions::kReserved;
  }
  [[nodiscard]] int pinned(size_t number) const { return int(held_.size() - 1 - number); }

  Xbyak::RegExp address_of(const Slot& slot) {
    const AddressStream stream(slot);
    const Xbyak::RegExp first =
        kPointers.at(place_in(streams_, stream)) + size_t(slot.offset - stream.window);
    return slot.scalar ? first : first + Xbyak::util::rax * (slot.is_f64 ? 8 : 4);
  }
  // The first holds the fault.
  Xbyak::RegExp stack_slot(const Slot& slot) {
    return Xbyak::util::rsp + kStackSlot * (place_in(stacked_, slot) + 1);
  }

  template <class Entry>
  static size_t place_in(std::vector<Entry>& list, const Entry& entry) {
    const auto index = size_t(std::ranges::find(list, entry) - list.begin());
    if (index == list.size()) list.push_back(entry);
    return index;
  }

  Xbyak::CodeGenerator& code_;
  std::vector<TileCall> calls_;
  bool is_scalar_, uses_f64_;
  Instructions instructions_;
  std::vector<AddressStream> streams_;
  std::vector<Slot> fixed_, stacked_;
  std::vector<std::optional<Held>> held_;  // by register
  std::set<int> locked_;                   // for the present call
  size_t now_ = 0;
};

}  // namespace hebbly::cpu

#include "engine/backend/cpu/assembler.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <list>
#include <set>

#include "engine/backend/cpu/register_allocator.hpp"
#include "engine/model/expr.hpp"
#include "kernels/common/agent.hpp"

namespace hebbly::cpu {
namespace {

using namespace Xbyak::util;

constexpr size_t kCodeBytes = 1 << 20;
constexpr size_t kMaxLoopBytes = 512 * Assembler::kMaxCalls;
// Each finiteness check follows the call that produces its value, which is then still in a
// register.
std::vector<TileCall> hoist_finite_checks(std::span<const TileCall> calls) {
  std::vector<TileCall> ordered;
  for (const TileCall& call : calls) {
    const auto producer = std::ranges::find_last(ordered, call.in[0], &TileCall::out).begin();
    const bool moves = call.op == Operator::non_finite && producer != ordered.end();
    ordered.insert(moves ? producer + 1 : ordered.end(), call);
  }
  return ordered;
}

class LoopWriter : RegisterAllocator {
 public:
  LoopWriter(Xbyak::CodeGenerator& code, const Kernels& kernels,
             const Assembler::Constants& constants, std::span<const TileCall> calls)
      : RegisterAllocator(code, kernels.vector_bytes, hoist_finite_checks(calls)),
        kernels_(kernels),
        constants_(constants) {}

  // The start depends on all that the body uses, so the first attempt only finds that out.
  void write() {
    const size_t start = code_.getSize();
    attempt();
    code_.setSize(start);
    attempt();
  }

 private:
  struct FaultBranch {
    Xbyak::Label raised, back;
    u64 fault;
  };
  // A value that must be finite, and where it is at the end of the loop's body.
  struct FiniteCheck {
    Xbyak::RegExp address;
    bool uses_f64;
    u64 fault;
  };
  void attempt() {
    Xbyak::Label next_line;
    Xbyak::Label next_units;
    Xbyak::Label search;
    Xbyak::Label searched;
    std::list<FaultBranch> fault_branches;
    finite_checks_.clear();
    tested_.reset();
    std::ranges::fill(held_, std::nullopt);
    const size_t pointers = streams_.size();
    enter();
    code_.L(next_line);
    code_.xor_(eax, eax);
    code_.L(next_units);
    for (now_ = 0; now_ < calls_.size(); ++now_) perform(calls_[now_], fault_branches);
    if (!finite_checks_.empty())
      instructions_.jump_unless_finite(instructions_.vector(kTotal), search);
    code_.L(searched);
    if (!is_scalar_) {
      code_.add(eax, instructions_.lanes());
      code_.cmp(eax, ecx);
      code_.jb(next_units, Xbyak::CodeGenerator::T_NEAR);
    }
    if (std::ranges::any_of(streams_,
                            [](const AddressStream& own) { return own.line_stride != 0; })) {
      for (size_t k = 0; k < streams_.size(); ++k)
        code_.add(kPointers.at(k), int(streams_[k].line_stride));
      code_.dec(edx);
      code_.jnz(next_line, Xbyak::CodeGenerator::T_NEAR);
    }
    leave(pointers, !fault_branches.empty() || !finite_checks_.empty());
    code_.L(search);
    search_finite_checks(fault_branches);
    code_.jmp(searched, Xbyak::CodeGenerator::T_NEAR);
    for (FaultBranch& fault_branch : fault_branches) note_fault(fault_branch);
  }

  void enter() {
    for (size_t k = kUnsavedPointers; k < streams_.size(); ++k) code_.push(kPointers.at(k));
    code_.push(rbp);
    code_.mov(rbp, rsp);
    code_.sub(rsp, int(kStackSlot * (stacked_.size() + 1)));
    code_.and_(rsp, int(-kStackSlot));
    code_.mov(qword[rsp], kNoFault);
    for (size_t k = 0; k < streams_.size(); ++k) point(kPointers.at(k), streams_[k]);
    code_.mov(ecx, dword[rdi + offsetof(Call, count)]);
    code_.mov(edx, dword[rdi + offsetof(Call, lines)]);
    for (size_t k = 0; k < fixed_.size(); ++k) {
      const Vector to = instructions_.vector(k < most_pinned() ? pinned(k) : 0);
      instructions_.broadcast(to, address_of(fixed_[k]), fixed_[k].is_f64);
      if (k >= most_pinned()) code_.vmovups(ptr[stack_slot(fixed_[k])], to);
    }
  }

  // The call's operands are the distances to the homes.
  void point(const Xbyak::Reg64& pointer, const AddressStream& stream) {
    code_.mov(pointer, qword[rsi + offsetof(Frame, agent)]);
    if (stream.memory_space != Slot::MemorySpace::agent)
      code_.add(pointer,
                qword[rdi + offsetof(Call, in) + sizeof(i64) * size_t(stream.memory_space)]);
    if (stream.window != 0) {
      code_.mov(r11, stream.window);
      code_.add(pointer, r11);
    }
    if (stream.row_stride != 0) {
      code_.mov(r11, qword[rsi + offsetof(Frame, agent)]);
      code_.vcvttsd2si(r11, qword[r11 + stream.row_index_offset]);
      code_.mov(rax, stream.row_stride);
      code_.imul(r11, rax);
      code_.add(pointer, r11);
    }
    const auto advance = [&](size_t field, i64 stride) {
      if (stride == 0) return;
      code_.mov(r11d, dword[rdi + field]);
      code_.imul(r11, r11, int(stride));
      code_.add(pointer, r11);
    };
    advance(offsetof(Call, first), stream.unit_stride);
    if (stream.memory_space != Slot::MemorySpace::scratch)
      advance(offsetof(Call, line), stream.line_stride);
  }

  void leave(size_t pointers, bool checks) {
    code_.mov(rdx, qword[rsp]);
    code_.leave();
    for (size_t k = pointers; k > kUnsavedPointers; --k) code_.pop(kPointers.at(k - 1));
    if (!is_scalar_) code_.vzeroupper();
    if (checks) {
      Xbyak::Label is_running;
      code_.cmp(rdx, -1);
      code_.je(is_running);
      code_.mov(rax, reinterpret_cast<size_t>(kernels_.fail));
      code_.jmp(rax);
      code_.L(is_running);
    }
    code_.lea(rax, ptr[rdi + sizeof(Call)]);
    code_.ret();
  }

  // A test takes as long as several additions, and a sum is finite only if all its terms are.
  void add_finite_check(const TileCall& check, const Vector& values) {
    const Slot& slot = check.in[0];
    if (slot.has_address() && !is_written_later(slot)) {
      finite_checks_.push_back({address_of(slot), slot.is_f64, check.call.number});
    } else {
      const Slot copy{
          .offset = i64(now_), .memory_space = Slot::MemorySpace::scratch, .value = INT_MAX};
      finite_checks_.push_back({stack_slot(copy), uses_f64_, check.call.number});
      instructions_.store(stack_slot(copy), values, uses_f64_);
    }
    const Vector total = instructions_.vector(kTotal);
    finite_checks_.size() == 1
        ? code_.vmovaps(total, values)
        : instructions_.apply_arithmetic(Operator::add, total, total, values, values);
  }

  // It may find none, since a sum can overflow.
  void search_finite_checks(std::list<FaultBranch>& fault_branches) {
    for (const FiniteCheck& finite_check : finite_checks_) {
      FaultBranch& fault_branch = fault_branches.emplace_back();
      fault_branch.fault = finite_check.fault;
      instructions_.load(instructions_.vector(kTotal), finite_check.address, finite_check.uses_f64);
      instructions_.jump_unless_finite(instructions_.vector(kTotal), fault_branch.raised);
      code_.L(fault_branch.back);
    }
  }

  // Keeps the least fault, unless the lane is only padding.
  void note_fault(FaultBranch& fault_branch) {
    code_.L(fault_branch.raised);
    instructions_.lanes_found(r11d);
    code_.bsf(r11d, r11d);
    code_.add(r11d, eax);
    is_scalar_ ? code_.cmp(r11d, 1) : code_.cmp(r11d, ecx);
    code_.jae(fault_branch.back, Xbyak::CodeGenerator::T_NEAR);
    code_.mov(r11, fault_branch.fault);
    code_.cmp(r11, qword[rsp]);
    code_.cmova(r11, qword[rsp]);
    code_.mov(qword[rsp], r11);
    code_.jmp(fault_branch.back, Xbyak::CodeGenerator::T_NEAR);
  }

  void add_check(const TileCall& check, std::list<FaultBranch>& fault_branches) {
    const Vector values = fetch(check.in[0]);
    if (check.op == Operator::non_finite) return add_finite_check(check, values);
    FaultBranch& fault_branch = fault_branches.emplace_back();
    fault_branch.fault = check.call.number;
    instructions_.jump_unless_equal(values, fetch(constants_.zero), fault_branch.raised);
    code_.L(fault_branch.back);
    tested_.reset();
  }

  // Returns the result's register. One operand may be read from memory, and a multiply-add
  // overwrites an operand that nothing reads later.
  int apply_arithmetic(const TileCall& call) {
    auto [a, b, c] = call.in;
    const bool commutes = call.op != Operator::subtract && call.op != Operator::divide;
    if (commutes && !is_memory_operand(b) && (is_memory_operand(a) || !is_reusable(a)))
      std::swap(a, b);
    const bool is_b_in_memory = is_memory_operand(b);
    const bool is_c_in_memory = !is_b_in_memory && c.exists() && is_memory_operand(c);
    const Vector first = fetch(a);
    const Vector second = is_b_in_memory ? first : fetch(b);
    const Vector third = is_c_in_memory || !c.exists() ? first : fetch(c);
    const int out = c.exists() && !is_c_in_memory && is_reusable(c) ? third.getIdx()
                    : is_reusable(a)                                ? first.getIdx()
                                                                    : free_register();
    const auto apply = [&](const Xbyak::Operand& left, const Xbyak::Operand& right) {
      instructions_.apply_arithmetic(*call.op, instructions_.vector(out), first, left, right);
    };
    is_b_in_memory   ? apply(ptr[locate_vector(b)], third)
    : is_c_in_memory ? apply(second, ptr[locate_vector(c)])
                     : apply(second, third);
    return out;
  }

  // Returns the result's register.
  int apply_operator(const TileCall& call) {
    using enum Operator;
    const bool reuses_test = call.op == select && tested_ == call.in[0];
    std::array<Vector, 3> in;
    const size_t arity = call.op == copy ? 1 : in.size();
    for (size_t k = reuses_test ? 1 : 0; k < arity && call.in.at(k).exists(); ++k)
      in.at(k) = fetch(call.in.at(k));
    const auto constant = [&](double value) {
      return fetch(value == 1            ? constants_.one
                   : value == -1         ? constants_.minus_one
                   : std::signbit(value) ? constants_.minus_zero
                                         : constants_.zero);
    };
    const int out = free_register();
    reuses_test ? instructions_.choose(instructions_.vector(out), in[1], in[2])
                : instructions_.apply(*call.op, instructions_.vector(out), in, constant);
    if (call.op != copy) tested_ = call.op == select ? std::optional(call.in[0]) : std::nullopt;
    return out;
  }

  void perform(const TileCall& call, std::list<FaultBranch>& fault_branches) {
    locked_.clear();
    if (!call.out.exists()) return add_check(call, fault_branches);
    if (call.op == Operator::copy && call.out.has_address() && !is_read_later(call.out)) {
      if (tested_ == call.out) tested_.reset();
      instructions_.store(address_of(call.out), fetch(call.in[0]), call.out.is_f64);
      return invalidate(call.out);
    }
    const int out =
        Instructions::is_arithmetic(*call.op) ? apply_arithmetic(call) : apply_operator(call);
    invalidate(call.out);
    if (tested_ == call.out) tested_.reset();
    if (*call.op >= Operator::less && *call.op <= Operator::not_equal) tested_ = call.out;
    held_[out] = {call.out, false};
    if (call.out.is_f64 != uses_f64_) {  // it is rounded on the way
      write_back(out);
      held_[out].reset();
    } else if (call.out.has_address() && !is_written_later(call.out)) {
      write_back(out);
    }
  }

  const Kernels& kernels_;
  const Assembler::Constants& constants_;
  std::vector<FiniteCheck> finite_checks_;
  std::optional<Slot> tested_;  // whose truth the last test has left in the mask
};

}  // namespace

struct Assembler::Code : Xbyak::CodeGenerator {
  Code() : CodeGenerator(kCodeBytes, Xbyak::DontSetProtectRWE) {}
};

Assembler::Assembler(const Kernels& kernels, const Constants& constants)
    : kernels_(kernels), constants_(constants) {}

Assembler::~Assembler() = default;

bool Assembler::knows(Operator op) {
  using enum Operator;
  constexpr std::array kCalled{power, snap, nest_iteration, non_finite, tan,
                               round, erf,  log1p,          atan2};
  return !is_transcendental(op) && !std::ranges::contains(kCalled, op);
}

// The constants, and the scratch space once it has its place, may need pointers of their own.
size_t Assembler::fitting(std::span<const TileCall> calls) {
  std::set<AddressStream> streams;
  for (size_t k = 0; k < calls.size(); ++k) {
    for (const Slot& slot : {calls[k].out, calls[k].in[0], calls[k].in[1], calls[k].in[2]}) {
      if (slot.exists()) streams.emplace(slot);
    }
    if (k > 0 &&
        (calls[k].uses_f64() != calls[0].uses_f64() || streams.size() + 2 > kPointers.size()))
      return k;
  }
  return calls.size();
}

TileCall Assembler::fuse(std::span<const TileCall> calls) {
  if (code_.empty() || code_.back()->getSize() + kMaxLoopBytes > kCodeBytes)
    code_.push_back(std::make_unique<Code>());
  Code& code = *code_.back();
  code.align(64);
  const auto kernel = code.getCurr<Kernel>();
  LoopWriter(code, kernels_, constants_, calls).write();
  using enum Slot::MemorySpace;
  return {
      {kernel},
      {.scalar = false},
      {Slot{.memory_space = agent}, Slot{.memory_space = shared}, Slot{.memory_space = scratch}},
      TileCall::Lines::together};
}

void Assembler::finish() {
  for (const auto& code : code_) code->setProtectModeRE();
}

}  // namespace hebbly::cpu

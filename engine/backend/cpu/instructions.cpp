#include "engine/backend/cpu/instructions.hpp"

#include <algorithm>
#include <stdexcept>

#define HEBBLY_PACKED(name, ...) \
  (is_f64_ ? code_.name##pd(__VA_ARGS__) : code_.name##ps(__VA_ARGS__))

namespace hebbly::cpu {

using Xbyak::util::k1;
using Xbyak::util::ptr;

Instructions::Vector Instructions::of_size(int number, int bytes) {
  using Xbyak::Operand;
  return {bytes == 64 ? Operand::ZMM : bytes == 32 ? Operand::YMM : Operand::XMM, number};
}

void Instructions::load(const Vector& to, const Xbyak::RegExp& from, bool uses_f64) {
  bytes_ == 8           ? code_.vmovsd(to, ptr[from])
  : uses_f64 == is_f64_ ? code_.vmovups(to, ptr[from])
                        : code_.vcvtps2pd(to, ptr[from]);
}

void Instructions::broadcast(const Vector& to, const Xbyak::RegExp& from, bool uses_f64) {
  const Vector one = of_size(to.getIdx(), 8);
  uses_f64 ? code_.vmovsd(one, ptr[from]) : code_.vmovss(one, ptr[from]);
  if (uses_f64 != is_f64_)
    uses_f64 ? code_.vcvtsd2ss(one, one, one) : code_.vcvtss2sd(one, one, one);
  is_f64_ ? code_.vbroadcastsd(Xbyak::Ymm(to.getIdx(), to.getKind(), int(to.getBit())), one)
          : code_.vbroadcastss(to, one);
}

void Instructions::store(const Xbyak::RegExp& to, const Vector& from, bool uses_f64) {
  if (bytes_ == 8) return code_.vmovsd(ptr[to], from);
  if (uses_f64 == is_f64_) return code_.vmovups(ptr[to], from);
  const Vector half = of_size(0, bytes_ / 2);
  code_.vcvtpd2ps(half, from);
  code_.vmovups(ptr[to], half);
}

void Instructions::test(Test kind, const Vector& a, const Vector& b) {
  has_masks() ? HEBBLY_PACKED(vcmp, k1, a, b, uint8_t(kind))
              : HEBBLY_PACKED(vcmp, vector(1), a, b, uint8_t(kind));
}

void Instructions::choose(const Vector& out, const Vector& then, const Vector& otherwise) {
  has_masks() ? HEBBLY_PACKED(vblendm, out | k1, otherwise, then)
              : HEBBLY_PACKED(vblendv, out, otherwise, then, vector(1));
}

void Instructions::floor(const Vector& out, const Vector& a) {
  constexpr uint8_t kDownwards = 9;
  has_masks() ? HEBBLY_PACKED(vrndscale, out, a, kDownwards)
              : HEBBLY_PACKED(vround, out, a, kDownwards);
}

// The instruction propagates a NaN only from its second operand.
void Instructions::extreme(Operator op, const Vector& out, const Vector& a, const Vector& b) {
  op == Operator::min ? HEBBLY_PACKED(vmin, out, a, b) : HEBBLY_PACKED(vmax, out, a, b);
  test(Test::nan, a, a);
  choose(out, a, out);
}

bool Instructions::is_arithmetic(Operator op) {
  using enum Operator;
  return std::ranges::contains(std::array{add, subtract, multiply, divide, multiply_add,
                                          multiply_subtract, subtract_product},
                               op);
}

void Instructions::apply_arithmetic(Operator op, const Vector& out, const Vector& a,
                                    const Xbyak::Operand& b, const Xbyak::Operand& c) {
  using enum Operator;
  if (op == add) return HEBBLY_PACKED(vadd, out, a, b);
  if (op == subtract) return HEBBLY_PACKED(vsub, out, a, b);
  if (op == multiply) return HEBBLY_PACKED(vmul, out, a, b);
  if (op == divide) return HEBBLY_PACKED(vdiv, out, a, b);
#define HEBBLY_FUSED(order, ...)                                         \
  (op == multiply_add        ? HEBBLY_PACKED(vfmadd##order, __VA_ARGS__) \
   : op == multiply_subtract ? HEBBLY_PACKED(vfmsub##order, __VA_ARGS__) \
                             : HEBBLY_PACKED(vfnmadd##order, __VA_ARGS__))
  if (!c.isMEM() && out.getIdx() == c.getIdx()) return HEBBLY_FUSED(231, out, a, b);
  if (out.getIdx() != a.getIdx()) code_.vmovaps(out, a);
  b.isMEM() ? HEBBLY_FUSED(132, out, vector(c.getIdx()), b)
            : HEBBLY_FUSED(213, out, vector(b.getIdx()), c);
#undef HEBBLY_FUSED
}

void Instructions::apply(Operator op, const Vector& out, const std::array<Vector, 3>& in,
                         const Constant& constant) {
  const Vector& a = in[0];
  const Vector& b = in[1];
  const Vector& c = in[2];
  const Vector spare = vector(0);
  const auto truth = [&](Test kind, const Vector& left, const Vector& right) {
    test(kind, left, right);
    choose(out, constant(1), constant(0));
  };
  const auto only_if = [&](Test kind, const Vector& left, const Vector& right, double otherwise) {
    test(kind, left, right);
    choose(out, out, constant(otherwise));
  };
  using enum Operator;
  switch (op) {
    case copy:
      return code_.vmovaps(out, a);
    case negate:
      return code_.vxorps(out, a, constant(-0.0));
    case abs:
      return code_.vandnps(out, constant(-0.0), a);
    case sqrt:
      return HEBBLY_PACKED(vsqrt, out, a);
    case Operator::floor:
      return this->floor(out, a);
    case relu:
      return HEBBLY_PACKED(vmax, out, constant(0), a);
    case square:
      return HEBBLY_PACKED(vmul, out, a, a);
    case cube:
      HEBBLY_PACKED(vmul, out, a, a);
      return HEBBLY_PACKED(vmul, out, out, a);
    case min:
    case max:
      return extreme(op, out, a, b);
    case clip:
      extreme(max, spare, a, b);
      return extreme(min, out, spare, c);
    case less:
      return truth(Test::less, a, b);
    case less_equal:
      return truth(Test::at_most, a, b);
    case greater:
      return truth(Test::less, b, a);
    case greater_equal:
      return truth(Test::at_most, b, a);
    case equal:
      return truth(Test::equal, a, b);
    case not_equal:
      return truth(Test::differs, a, b);
    case logical_not:
      return truth(Test::equal, a, constant(0));
    case logical_and:
      truth(Test::differs, b, constant(0));
      return only_if(Test::differs, a, constant(0), 0);
    case logical_or:
      truth(Test::differs, b, constant(0));
      return only_if(Test::equal, a, constant(0), 1);
    case select:
      test(Test::differs, a, constant(0));
      return choose(out, b, c);
    case sign:
      test(Test::less, a, constant(0));
      choose(out, constant(-1), a);
      test(Test::less, constant(0), a);
      return choose(out, constant(1), out);
    case in_range:
      this->floor(spare, a);
      truth(Test::equal, a, spare);
      only_if(Test::less, a, b, 0);
      return only_if(Test::at_most, constant(0), a, 0);
    case modulo:
      HEBBLY_PACKED(vdiv, spare, a, b);
      this->floor(spare, spare);
      code_.vmovaps(out, a);
      HEBBLY_PACKED(vfnmadd231, out, spare, b);
      code_.vxorps(spare, out, constant(-0.0));
      test(Test::less, constant(0), b);
      choose(spare, out, spare);
      test(Test::less, spare, constant(0));
      HEBBLY_PACKED(vadd, spare, out, b);
      return choose(out, spare, out);
    default:
      throw std::logic_error("no instructions for operator " + std::to_string(int(op)));
  }
}

void Instructions::jump_if_any(const Xbyak::Label& to) {
  has_masks() ? code_.kortestw(k1, k1) : HEBBLY_PACKED(vtest, vector(1), vector(1));
  code_.jnz(to, Xbyak::CodeGenerator::T_NEAR);
}

void Instructions::jump_unless_equal(const Vector& a, const Vector& b, const Xbyak::Label& to) {
  test(Test::differs, a, b);
  jump_if_any(to);
}

void Instructions::jump_unless_finite(const Vector& values, const Xbyak::Label& to) {
  constexpr uint8_t kNanOrInfinite = 0x99;
  if (has_masks()) {
    HEBBLY_PACKED(vfpclass, k1, values, kNanOrInfinite);
  } else {
    HEBBLY_PACKED(vsub, vector(0), values, values);
    test(Test::nan, vector(0), vector(0));
  }
  jump_if_any(to);
}

void Instructions::lanes_found(const Xbyak::Reg32& bits) {
  has_masks() ? code_.kmovw(bits, k1) : HEBBLY_PACKED(vmovmsk, bits, vector(1));
}

}  // namespace hebbly::cpu

// The simple operators of kernels/common/math.hpp as x86-64 vector instructions.
#pragma once

#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>

#include <functional>

#include "kernels/common/math.hpp"

namespace hebbly::cpu {

class Instructions {
 public:
  using Vector = Xbyak::Xmm;
  using Constant = std::function<Vector(double)>;  // 0, 1, -0 or -1
  static constexpr int kReserved = 2;              // the first registers, which operators overwrite

  // With 8 `bytes`, a vector is one scalar.
  Instructions(Xbyak::CodeGenerator& code, int bytes, bool is_f64)
      : code_(code), bytes_(bytes), is_f64_(is_f64) {}

  [[nodiscard]] int registers() const { return has_masks() ? 32 : 16; }
  [[nodiscard]] int lanes() const { return bytes_ / (is_f64_ ? 8 : 4); }
  [[nodiscard]] Vector vector(int number) const { return of_size(number, bytes_); }

  // These convert, if the memory has the other precision.
  void load(const Vector& to, const Xbyak::RegExp& from, bool uses_f64);
  void broadcast(const Vector& to, const Xbyak::RegExp& from, bool uses_f64);
  void store(const Xbyak::RegExp& to, const Vector& from, bool uses_f64);

  // A sum, difference, product or quotient, or a multiply-add of any sign.
  static bool is_arithmetic(Operator op);
  // One of `b` and `c` may be in memory. `out` may be `a` or `c`, which saves a multiply-add a
  // copy.
  void apply_arithmetic(Operator op, const Vector& out, const Vector& a, const Xbyak::Operand& b,
                        const Xbyak::Operand& c);
  // Any other operator. `out` is none of the operands.
  void apply(Operator op, const Vector& out, const std::array<Vector, 3>& in,
             const Constant& constant);
  // By the last test: that of a comparison or a `select`, if only arithmetic and copies have
  // followed.
  void choose(const Vector& out, const Vector& then, const Vector& otherwise);
  // One lane is enough for a jump.
  void jump_unless_equal(const Vector& a, const Vector& b, const Xbyak::Label& to);
  void jump_unless_finite(const Vector& values, const Xbyak::Label& to);
  // After such a jump, a bit for each such lane.
  void lanes_found(const Xbyak::Reg32& bits);

 private:
  enum class Test : uint8_t { equal = 0, nan = 3, differs = 4, less = 0x11, at_most = 0x12 };

  static Vector of_size(int number, int bytes);
  [[nodiscard]] bool has_masks() const { return bytes_ == 64; }
  void test(Test kind, const Vector& a, const Vector& b);

  void jump_if_any(const Xbyak::Label& to);
  void floor(const Vector& out, const Vector& a);
  void extreme(Operator op, const Vector& out, const Vector& a, const Vector& b);

  Xbyak::CodeGenerator& code_;
  int bytes_;
  bool is_f64_;
};

}  // namespace hebbly::cpu

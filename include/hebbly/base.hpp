// The types that the other public headers share.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// Exports a symbol from the shared library, in which all others are hidden.
#define HEBBLY_API __attribute__((visibility("default")))

namespace hebbly {

using i64 = long long;
using u64 = unsigned long long;

// Such as "0.2.0".
HEBBLY_API const char* version();

// Invalid input: a model, a data file or an option. The message is the one that the command prints.
// Failures of the machine are other std::runtime_errors.
class HEBBLY_API UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A location in the user's input, which error messages show.
struct SourceLocation {
  std::string file;
  std::string path;  // a key path, a line or an option
  std::string text;  // the input at that location, which the message quotes; may be empty

  // Formats the location, `problem`, and a `hint` that says how to correct the input.
  [[nodiscard]] HEBBLY_API std::string message(std::string_view problem,
                                               std::string_view hint) const;
  // Throws a UserError with that message.
  [[noreturn]] HEBBLY_API void fail(std::string_view problem, std::string_view hint) const;
};

// An array with named axes.
struct Array {
  std::vector<std::string> axes;
  std::vector<i64> shape;
  std::vector<double> values;  // in row-major order

  // Throws std::out_of_range unless `index` has one valid entry for each axis.
  [[nodiscard]] HEBBLY_API double at(const std::vector<i64>& index) const;
};

// Asks the operating system to back a range of several megabytes with huge pages.
HEBBLY_API void prefer_huge_pages(void* first, size_t bytes);

// The allocator of Buffer.
template <class T>
struct UninitializedAllocator : std::allocator<T> {
  template <class Other>
  struct rebind {
    using other = UninitializedAllocator<Other>;
  };
  T* allocate(size_t count) {
    T* values = std::allocator<T>::allocate(count);
    prefer_huge_pages(values, count * sizeof(T));
    return values;
  }
  void construct(T* /*address*/) {}
  void construct(T* address, const T& value) { *address = value; }
};

// A vector for large arrays of numbers. Growing it leaves the new values uninitialised.
template <class T>
using Buffer = std::vector<T, UninitializedAllocator<T>>;

}  // namespace hebbly

// Typed indices into the lists of a model or a plan. An id of one list cannot index another, and
// converts to and from an integer only explicitly.
#pragma once

#include <fmt/format.h>

#include <compare>
#include <concepts>
#include <ranges>
#include <vector>

namespace hebbly {

// Converts to an id of any type that refers to no element.
struct NoId {};
constexpr NoId kNoId;

template <class Tag>
class Id {
 public:
  constexpr Id() = default;
  constexpr Id(NoId /*none*/) {}  // NOLINT(google-explicit-constructor): as std::nullopt does
  constexpr explicit Id(std::integral auto index) : index_(int(index)) {}

  [[nodiscard]] constexpr int index() const { return index_; }
  constexpr auto operator<=>(const Id&) const = default;

  // For cereal.
  void serialize(auto& archive) { archive(index_); }

 private:
  int index_ = -1;
};

using VariableId = Id<struct VariableTag>;
using GraphId = Id<struct GraphTag>;  // of a sparse projection
using HistoryId = Id<struct HistoryTag>;
using RoutineId = Id<struct RoutineTag>;

// A vector that only `Key` can index.
template <class Key, class Value>
class IdVector : public std::vector<Value> {
  using Base = std::vector<Value>;

 public:
  using Base::Base;

  [[nodiscard]] Value& operator[](Key id) { return Base::operator[](id.index()); }
  [[nodiscard]] const Value& operator[](Key id) const { return Base::operator[](id.index()); }

  Key add(Value value) {
    this->push_back(std::move(value));
    return Key(this->size() - 1);
  }
  // The ids of the elements that exist at the time of the call, in order.
  [[nodiscard]] auto ids() const {
    return std::views::iota(0, int(this->size())) |
           std::views::transform([](int index) { return Key(index); });
  }
};

}  // namespace hebbly

template <class Tag>
struct fmt::formatter<hebbly::Id<Tag>> : fmt::formatter<int> {
  auto format(hebbly::Id<Tag> id, auto& context) const {
    return fmt::formatter<int>::format(id.index(), context);
  }
};

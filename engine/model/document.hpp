// A JSON document whose values carry their file and key path, for error messages.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/error.hpp"

namespace hebbly {

class Json {
 public:
  // Refuses repeated keys and nesting past the limit. `file` is the name that errors show.
  static Json parse(const std::string& text, const std::string& file);

  // A new document with a copy of this value as its root.
  [[nodiscard]] Json clone() const;

  [[nodiscard]] bool is_object() const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_string() const;
  [[nodiscard]] bool is_boolean() const;
  [[nodiscard]] bool is_null() const;

  // Each of these fails with a message if the value is of another type.
  [[nodiscard]] std::optional<Json> find(const std::string& key) const;
  [[nodiscard]] Json at(const std::string& key) const;
  [[nodiscard]] bool flag(const std::string& key, bool otherwise = false) const;
  // These two return an empty value if `key` is absent, or if this value is not an object.
  [[nodiscard]] std::optional<bool> find_flag(const std::string& key) const;
  [[nodiscard]] std::string get_text(const std::string& key) const;
  [[nodiscard]] std::vector<Json> members() const;  // sorted by key, without "about"
  [[nodiscard]] std::vector<Json> members_of(const std::string& key) const;  // none if absent
  [[nodiscard]] std::vector<Json> items() const;
  [[nodiscard]] std::string string() const;
  [[nodiscard]] std::string expression() const;  // of a string or a number
  void allow_keys(std::initializer_list<const char*> keys) const;

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] SourceLocation origin() const;
  [[noreturn]] void fail(std::string_view problem, std::string_view hint) const;

  // These change the document, and invalidate every Json that refers to a descendant of this value.
  void replace(const std::string& text) const;
  void replace(const Json& other) const;
  [[nodiscard]] std::string dump() const;

 private:
  struct Document;
  Json(std::shared_ptr<Document> document, nlohmann::json* value, std::string path,
       std::string key);
  [[nodiscard]] Json member(const std::string& key) const;
  void expect_object() const;

  std::shared_ptr<Document> document_;
  nlohmann::json* value_;
  std::string path_;
  std::string key_;
};

}  // namespace hebbly

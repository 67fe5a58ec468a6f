#include "engine/model/document.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <set>

#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

using nlohmann::json;

std::string extend(const std::string& path, const std::string& key) {
  return path.empty() ? key : path + "." + key;
}

// Follows the parser, to find what the finished document no longer shows.
class Inspector : public nlohmann::json_sax<json> {
 public:
  Inspector(const std::string& text, const std::string& file) : text_(text), file_(file) {}

  bool null() override { return value(); }
  bool boolean(bool /*value*/) override { return value(); }
  bool number_integer(number_integer_t /*value*/) override { return value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return value(); }
  bool string(string_t& /*value*/) override { return value(); }
  bool binary(binary_t& /*value*/) override { return value(); }
  bool start_object(size_t /*size*/) override { return open(false); }
  bool start_array(size_t /*size*/) override { return open(true); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& key) override {
    levels_.back().key = key;
    if (!levels_.back().keys.insert(key).second) {
      SourceLocation{file_, path(), json(key).dump()}.fail(
          fmt::format("the key \"{}\" is repeated", key), "Remove or rename one of the two.");
    }
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const json::exception& error) override {
    const size_t last = std::min(position, text_.size()) - (text_.empty() ? 0 : 1);
    const size_t start = last == 0 ? 0 : text_.rfind('\n', last - 1) + 1;
    const std::string what = error.what();
    SourceLocation{file_, path(), text_.substr(start, text_.find('\n', start) - start)}.fail(
        what.substr(what.find(' ') + 1),
        "Write JSON in UTF-8: double quotes, commas between items, and none after the last.");
  }

 private:
  struct Level {
    bool is_list = false;
    size_t items = 0;
    std::string key;
    std::set<std::string> keys;
  };

  bool value() {
    if (!levels_.empty()) ++levels_.back().items;
    return true;
  }

  bool open(bool is_list) {
    if (levels_.size() == limits::kJsonDepth) {
      SourceLocation{file_, path(), ""}.fail(
          fmt::format("lists and objects nest deeper than the limit of {}", limits::kJsonDepth),
          "Flatten them.");
    }
    levels_.emplace_back().is_list = is_list;
    return true;
  }

  bool close() {
    levels_.pop_back();
    return value();
  }

  [[nodiscard]] std::string path() const {
    std::string path;
    for (const Level& level : levels_) {
      if (level.is_list) {
        path += fmt::format("[{}]", level.items);
      } else if (!level.key.empty()) {
        path = extend(path, level.key);
      }
    }
    return path;
  }

  const std::string& text_;
  const std::string& file_;
  std::vector<Level> levels_;
};

}  // namespace

struct Json::Document {
  std::string file;
  json root;
};

Json::Json(std::shared_ptr<Document> document, json* value, std::string path, std::string key)
    : document_(std::move(document)), value_(value), path_(std::move(path)), key_(std::move(key)) {}

Json Json::parse(const std::string& text, const std::string& file) {
  Inspector inspector(text, file);
  json::sax_parse(text, &inspector, json::input_format_t::json, true, true);
  const auto document =
      std::make_shared<Document>(Document{file, json::parse(text, nullptr, true, true)});
  return {document, &document->root, "", ""};
}

Json Json::clone() const {
  const auto document = std::make_shared<Document>(Document{document_->file, *value_});
  return {document, &document->root, "", ""};
}

bool Json::is_object() const { return value_->is_object(); }
bool Json::is_list() const { return value_->is_array(); }
bool Json::is_string() const { return value_->is_string(); }
bool Json::is_boolean() const { return value_->is_boolean(); }
bool Json::is_null() const { return value_->is_null(); }

void Json::expect_object() const {
  if (!is_object()) fail("an object is expected here", R"(Write {"key": value, ...}.)");
}

Json Json::member(const std::string& key) const {
  return {document_, &value_->at(key), extend(path_, key), key};
}

std::optional<Json> Json::find(const std::string& key) const {
  expect_object();
  return value_->contains(key) ? std::optional(member(key)) : std::nullopt;
}

Json Json::at(const std::string& key) const {
  if (auto child = find(key)) return *child;
  fail(fmt::format("the key \"{}\" is missing", key), "Add it.");
}

bool Json::flag(const std::string& key, bool otherwise) const {
  const auto child = find(key);
  if (!child) return otherwise;
  if (!child->is_boolean())
    child->fail("true or false is expected here", "Write it without quotes.");
  return child->value_->get<bool>();
}

std::optional<bool> Json::find_flag(const std::string& key) const {
  return is_object() && find(key) ? std::optional(flag(key)) : std::nullopt;
}

std::string Json::get_text(const std::string& key) const {
  return is_object() && find(key) ? at(key).string() : "";
}

std::vector<Json> Json::members() const {
  expect_object();
  std::vector<Json> members;
  for (const auto& item : value_->items()) {
    if (item.key() != "about") members.push_back(member(item.key()));
  }
  return members;
}

std::vector<Json> Json::members_of(const std::string& key) const {
  const auto child = find(key);
  return child ? child->members() : std::vector<Json>{};
}

std::vector<Json> Json::items() const {
  if (!is_list()) fail("a list is expected here", "Put it in square brackets.");
  std::vector<Json> items;
  for (json& item : *value_) {
    items.push_back({document_, &item, fmt::format("{}[{}]", path_, items.size()), ""});
  }
  return items;
}

std::string Json::string() const {
  if (!is_string()) fail("text is expected here", "Put it in double quotes.");
  return value_->get<std::string>();
}

std::string Json::expression() const {
  if (value_->is_number() || value_->is_boolean()) return value_->dump();
  if (!is_string()) {
    fail("a number or an expression is expected here",
         R"(Write a number, or an expression in quotes such as "10 ms".)");
  }
  return string();
}

void Json::allow_keys(std::initializer_list<const char*> keys) const {
  const std::vector<std::string> known(keys.begin(), keys.end());
  for (const Json& member : members()) {
    if (!std::ranges::contains(known, member.key())) {
      member.fail(fmt::format("unknown key \"{}\"", member.key()),
                  suggest(member.key(), known, "Remove it."));
    }
  }
}

SourceLocation Json::origin() const {
  return {document_->file, path_, is_string() ? string() : path_.empty() ? "" : value_->dump()};
}

void Json::fail(std::string_view problem, std::string_view hint) const {
  origin().fail(problem, hint);
}

void Json::replace(const std::string& text) const { *value_ = text; }
void Json::replace(const Json& other) const { *value_ = *other.value_; }
std::string Json::dump() const {
  return value_->dump(1, ' ', false, json::error_handler_t::replace);
}

}  // namespace hebbly

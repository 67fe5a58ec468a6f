#include "engine/io/csv_writer.hpp"

#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

namespace hebbly {
namespace {

std::string field_of(const nlohmann::ordered_json& value) {
  if (!value.is_string()) return value.dump() == "null" ? "" : value.dump();
  std::string text = value;
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(",;\"\r\n") == std::string::npos) return text;
  return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

}  // namespace

std::string csv_of(const nlohmann::ordered_json& rows) {
  std::string text;
  for (const auto& row : rows) {
    std::vector<std::string> names;
    std::vector<std::string> fields;
    for (const auto& entry : row.items()) {
      names.push_back(field_of(entry.key()));
      fields.push_back(field_of(entry.value()));
    }
    if (text.empty()) text = boost::join(names, ",") + '\n';
    text += boost::join(fields, ",") + '\n';
  }
  return text;
}

}  // namespace hebbly

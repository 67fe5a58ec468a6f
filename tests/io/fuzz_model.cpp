// For libFuzzer: loads and plans a model, which only a UserError may stop.
#include <nlohmann/json.hpp>

#include <random>
#include <regex>

#include "engine/backend/cpu/cpu_backend.hpp"
#include "engine/compiler/compile_model.hpp"
#include "engine/model/read_model.hpp"
#include "engine/model/source.hpp"
#include "engine/plan/verify.hpp"

namespace {

using nlohmann::json;

// Changes a word or a member, since few changes of a byte leave a model that gets past the parser.
class Mutator {
 public:
  Mutator(json& root, unsigned seed) : bits_(seed) { gather(root); }

  void change() {
    static const json members = json::parse(R"({"batch": 3, "shared": true, "self": false,
      "delay": "2 ms", "until": 1, "connect": "one_to_one", "precision": "f64", "integrate": "exact",
      "mean": true, "repeat": 2, "multiple": true, "units": [0, 0], "size": 1, "where": 0})");
    json& chosen = *any(values_);
    if (bits_() % 8 == 0) {
      chosen = json(*any(values_));
    } else if (chosen.is_object()) {
      const json& donor = bits_() % 2 == 0 ? members : *any(values_);
      if (!donor.is_object() || donor.empty()) return;
      const auto member = std::next(donor.begin(), long(bits_() % donor.size()));
      // Copies, since the donor may lie within what is erased.
      const auto [key, value] = std::pair{member.key(), *member};
      if (chosen.erase(key) == 0) chosen[key] = value;
    } else if (chosen.is_array()) {
      chosen.push_back(json(*any(values_)));
    } else {
      chosen = reworded(chosen.is_string() ? chosen.get<std::string>() : chosen.dump());
    }
  }

 private:
  template <class List>
  const List::value_type& any(const List& list) {
    return list[bits_() % list.size()];
  }

  void gather(json& value) {
    values_.push_back(&value);
    if (!value.is_structured()) return;
    if (value.is_object()) value.erase("about");
    for (json& each : value) gather(each);
  }

  // Its start and its length, which is 0 if there is none.
  std::pair<size_t, size_t> word_in(const std::string& text) {
    static const std::regex word(R"([\w.]+( [mp]?[sVA]\b)?)");
    const std::vector<std::smatch> all(std::sregex_iterator(text.begin(), text.end(), word), {});
    if (all.empty()) return {};
    const std::smatch& found = any(all);
    return {found.position(), found.length()};
  }

  std::string any_word() {
    const std::string text = any(values_)->dump().substr(0, 200);
    const auto [start, length] = word_in(text);
    return text.substr(start, length);
  }

  std::string reworded(const std::string& text) {
    static const std::vector<std::string> forms{"$",           "$",
                                                "$",           "0",
                                                "1",           "-1",
                                                "0.5",         "1e308",
                                                "16777216",    "(0 / 0)",
                                                "1 ms",        "index",
                                                "step",        "sample",
                                                "agent",       "normal()",
                                                "(# * $)",     "(# + $)",
                                                "($ ? # : $)", "(# @ $)",
                                                "(#.T @ $)",   "#[$]",
                                                "(#^$)",       "shared(#)",
                                                "cumsum(#)",   "batch_mean(#)",
                                                "row_sum(#)",  "column_sum(#)",
                                                "argmax(#)",   "mean(#, $)",
                                                "since(#)",    "permuted(#, $)",
                                                "poisson(#)",  "elapsed($)",
                                                "pre(#)",      "post(#)",
                                                "size(#)",     "clip(#, $, $)",
                                                "(# > $)",     "(# * uniform())",
                                                "(# % $)",     "rk4"};
    const auto [start, length] = word_in(text);
    std::string fresh;
    for (const char mark : any(forms))
      fresh += mark == '#'   ? text.substr(start, length)
               : mark == '$' ? any_word()
                             : std::string{mark};
    return std::string(text).replace(start, length, fresh);
  }

  std::mt19937 bits_;
  std::vector<json*> values_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t count, size_t max_count,
                                          unsigned seed) {
  json root = json::parse(bytes, bytes + count, nullptr, false, true);
  if (root.is_discarded() || seed % 16 == 0) {
    if (count > 0) bytes[seed / 4096 % count] = uint8_t(seed / 16);
    return count;
  }
  Mutator(root, seed).change();
  return root.dump().copy(reinterpret_cast<char*>(bytes), max_count);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  using namespace hebbly;
  try {
    const CheckedModel model = read_model(parse_document({bytes, bytes + count}, "fuzzed"));
    const Schedule schedule = count % 2 == 0 ? Schedule::automatic : Schedule::deferred;
    const auto verify = [](std::string_view /*pass_name*/, const Plan& plan) { verify_plan(plan); };
    const TargetInfo target{
        count % 3 == 0 ? std::optional(cuda::Limits{.float64_slowdown = count % 5 == 0 ? 64 : 2})
                       : std::nullopt};
    const CompiledPlan compiled =
        compile_model(model, target, {Precision::f32, {schedule}, verify});
    if (!target.gpu) cpu::make_backend(compiled.plan, 1);
  } catch (const UserError&) {
    return 0;
  }
  return 0;
}

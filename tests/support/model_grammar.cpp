#include "tests/support/model_grammar.hpp"

#include <map>
#include <vector>

namespace hebbly::testing {
namespace {

using Options = std::vector<const char*>;

// In a production, <name> is replaced by one of that name's own.
const std::map<std::string, Options> kGrammar{
    {"scalar",
     {"s", "gain", "0.3", "mean(a.x)", "mean(b.y, index % 2)", "max_of(b.y)", "min_of(a.x)",
      "0.1 * norm(b.u)", "sin(t / 7 ms)", "normal()", "b.y[step % size(b)]", "10 * mean(W)",
      "0.1 * agent", "shared(uniform())", "cube[agent % 2, step % 3, 1]"}},
    {"unary", {"tanh", "sin", "cos", "sigmoid", "softplus", "relu", "abs", "-"}},
    {"a",
     {"a.x", "a.z", "<scalar>", "normal()", "uniform(-1, 1)", "W.T @ b.y", "B @ b.y",
      "column_sum(W * post.y)", "patterns[step % 5]", "a.x[(index + 1) % size(a)]",
      "cumsum(a.x) / size(a)", "<unary>(<a>)", "(<a> + <a>) / 2", "tanh(<a>) * <a>",
      "max(<a>, <a>)", "(index % 3 ? <a> : <a>)", "0.2 * poisson(1.5)", "M @ a.z - B @ b.y",
      "cube[step % 2, 2, index % 2]"}},
    {"b",
     {"b.y", "b.u", "<scalar>", "normal()", "W @ a.x", "W @ tanh(<a>)", "B.T @ a.z", "row_sum(W^2)",
      "<unary>(<b>)", "(<b> - <b>) / 2", "clip(<b>, -0.5, 0.5)", "tanh(<b>)^2", "index / size(b)",
      "bernoulli(0.3)", "exp(-abs(<b>))", "cube[agent % 2, step % 3][index % 2]"}},
    // A finite difference would pass through these, so only models without a gradient have them.
    {"marked b", {"<b>", "stop_gradient(<b>)", "surrogate(normal() - 0.5, 0.1) * <b>"}},
    {"rule of W",
     {"W += eta * (post.y * pre.x - W)", "W += eta * post.y * (pre.x - post.y * W)",
      "W = (1 - eta) * W + eta * post(tanh(<b>)) * pre(tanh(<a>))",
      "W += eta * (post.y * pre.z - post.u * pre.x + 0.1 * s - W)",
      "W = clip(W + eta * post.y * pre.x, -0.1, 0.1)",
      "W += eta * (tanh(post.y * pre.x) - W) + 0.001 * normal()", "W *= 1 - eta * post.y^2",
      "W += eta * post.y * (pre.x - cumsum(post.y * W) / size(b))",
      "W /= post(1 + eta * row_sum(W^2))", "W += step % 3 == 0 ? eta * post.y * pre.z : 0"}},
    {"rule of M",
     {"M += eta * (post.x * pre.x - M) / 8", "M = max(M - eta * post.z * pre.x / 8, 0) * (1 - eta)",
      "M += eta * post.x * (pre.z / 8 - post.x * M)"}},
    {"rule of B", {"B += eta * (B.trace - B)", "B.trace += 0.1 * (post.x * pre.y / 8 - B.trace)"}},
    {"condition", {"step % 4 < 2", "uniform() < 0.7", "agent == 1", "step > 20 && step % 7 != 0"}},
    {"assignment",
     {"a.z += 0.2 * (tanh(<a>) / 2 - a.z)", "b.u += 0.2 * (tanh(<b>) / 2 - b.u)",
      "s += 0.1 * (tanh(<scalar>) - s)", "patterns[randint(5)] = tanh(<a>) / 2",
      "b.u[step % size(b)] *= 0.5", "<rule of B>"}},
    {"entry",
     {R"("<assignment>")", R"("<assignment>")",
      R"({"if": "<condition>", "do": [<entry>], "else": ["<assignment>"]})",
      R"({"repeat": 2, "do": ["<assignment>", "<assignment>"]})",
      R"({"repeat": 3, "until": "<condition>", "do": [<entry>]})"}},
    {"learning",
     {R"("<rule of W>")", R"("<rule of W>", "<rule of W>")",
      R"({"if": "<condition>", "do": ["<rule of W>"]})"}},
    {"post",
     {"post.y", "post.u", "post(tanh(<b>))", "post.y * post.u", "s", "post(bernoulli(0.5))"}},
    {"pre", {"pre.x", "pre.z", "pre(relu(a.x))", "pre(tanh(<a>))", "0.3", "pre(normal())"}},
    {"rate", {"eta", "eta * post(index % 4)", "eta * s", "eta * post.y^2"}},
    {"term",
     {"<rate> * <post> * <pre>", "eta * <pre> * <post>", "<term> - <term>",
      "(s > 0 ? <term> : 0)"}},
    {"decay",
     {"(1 - <rate>)", "0.9", "cos(step)", "(step % 9 > 0)", "post((index + step) % 5 - 2) / 2",
      "(step % 13 ? 1 : 1e-30)", "-0.5"}},
    {"factoring rule", {"W = <decay> * W + <term>", "W += <term> - eta * W", "W *= <decay>"}},
    {"factored learning",
     {R"("<factoring rule>")", R"("<factoring rule>", "<factoring rule>")",
      R"({"if": "<condition>", "do": ["<factoring rule>"]})",
      R"({"repeat": 3, "do": ["b.u = tanh(W @ a.x - b.u) / 2", "<factoring rule>"]})"}},
    {"input",
     {"patterns[floor(step / 8) % 5] + 0.1 * normal()", "relu(normal() - 1)", "tanh(<a>)"}},
    {"rule of a hollow M",
     {"M += eta * (post.x * pre.x - M) / 8", "M += eta * post.x * (pre.z / 8 - post.x * M)"}},
    {"connect", {R"("all")", R"({"all": true, "self": false})"}},

    // From here on, the symbols are those of random_whole_model.
    {"sparse connect",
     {R"({"probability": 0.3})", R"({"in_degree": 2})", R"({"out_degree": 2})", R"({"total": 4})",
      R"({"in_degree": 3, "multiple": true})", R"({"total": 40, "multiple": true})", R"("all")",
      R"j({"probability": "0.6 * ((pre(index) + post(index)) % 2)"})j"}},
    {"recurrent connect",
     {R"("one_to_one")", R"({"probability": 0.4, "self": false})",
      R"({"in_degree": 1, "self": false})"}},
    {"fixed delay", {R"("0 ms")", R"("1 ms")", R"("2 ms")", R"("4 ms")"}},
    {"delay",
     {"<fixed delay>", "<fixed delay>", R"("randint(4) * dt")", R"("(3 + pre(index) % 3) * dt")",
      R"j("uniform(1 ms, 6 ms)")j"}},
    {"fixed weight", {"0.1", R"j("0.2 * uniform()")j", R"j("0.2 * uniform()", "shared": true)j"}},
    {"event",
     {"bernoulli(0.2)", "(index + step) % 5 == 0", "bernoulli(0.3) && step % 3 != 0",
      "step % 11 < 2", "t % 6 ms == index % 3 * 2 ms",
      "elapsed(block) % 5 ms < 1 ms || bernoulli(0.05)"}},
    {"a event",
     {"<event>", "surrogate(uniform() - 0.8, 0.5) || <event>",
      "t >= a.onset && since(a.spike) > 3 ms", "t - a.onset == 2 ms || step % 4 == 0"}},
    {"b event", {"<event>", "<event>", "since(b.spike) >= (2 + index % 4) * dt"}},
    {"sparse input",
     {"S @ a.spike", "R @ b.spike", "S @ a.x", "S @ a.spike + R @ b.spike", "abs(S) @ a.spike",
      "row_sum(S * pre.spike * post.y)", "D @ a.spike", "D @ a.x", "(0.5 * D) @ a.z",
      "S @ (a.spike * a.x)", "b.y * (S @ a.spike)", "row_sum(S.trace)",
      "(bernoulli(0.5) * S) @ a.x", "(pre.x * D) @ a.z",
      "exp(-min(since(b.spike), 50 ms) / 5 ms)"}},
    {"sparse output", {"S.T @ b.spike", "column_sum(S * post.y)", "D.T @ b.y", "mean(S)"}},
    {"rule of S",
     {"S += eta * pre.spike * post.y", "S += eta * (post.spike * pre.x - pre.spike * post.u)",
      "S = clip(S + eta * post.spike * pre.z - eta * pre.spike, 0, 0.15)", "S *= 1 - eta",
      "S.trace = 0.9 * S.trace + 0.1 * pre.spike * post.y", "S += eta * post.spike * S.trace",
      "S = relu(S - eta * pre.spike)", "S += eta * (post.y * pre.x - S)",
      "S += 0.1 * eta * normal()",
      "S += eta * post.spike * exp(-min(since(pre.spike), 50 ms) / 5 ms)",
      "S.trace *= step % 7 ? 0.8 : 0", "D += eta * post.y * (pre.x - post.y * D)",
      "D += eta * pre.spike * post.u"}},
    {"sparse learning",
     {R"("<rule of S>")", R"("<rule of S>", "<rule of S>")",
      R"("<rule of S>", "<rule of S>", "<rule of S>")",
      R"({"if": "<condition>", "do": ["<rule of S>"]})"}},
    {"drive", {"b.y", "0.3", "(t % 10 ms < 4 ms)", "gain * b.u", "normal()"}},
    {"equations",
     {R"({"integrate": "exact", "do": ["b.v' = (b.g - b.v + <drive>) / tau", "b.g' = -b.g / 3 ms"]})",
      R"({"integrate": "euler", "do": ["b.v' = (tanh(b.g + <drive>) - b.v) / tau", "b.g' = -b.g / 3 ms"]})",
      R"({"integrate": "rk4", "do": ["b.v' = (tanh(b.g) - b.v + sin(t / 4 ms) * <drive>) / tau", "b.g' = -b.g / 3 ms"]})",
      R"({"integrate": "exponential_euler", "dt": "dt / 2", "do": ["b.v' = (<drive> - (1 + b.g^2) * b.v) / tau", "b.g' = -b.g / 2 ms"]})",
      R"j("b.v += dt / 100 s * (<drive> - b.v)", "b.g *= 0.7")j"}},
    {"input step",
     {R"("a.x = <input>")", R"j("a.x += 0.3 * (tanh(0.5 * <a> + 0.2 * <sparse output>) - a.x)")j",
      R"("s *= 0.9")"}},
    {"phase condition",
     {"step % 9 == 4 * agent", "uniform() < 0.05", "step % 13 == 0", "elapsed(block) > 21 ms"}},
    {"until", {"", "", R"(, "until": "<phase condition>")"}},
    {"set",
     {"", "", R"(, "set": {"gain": 0.2})",
      R"j(, "set": {"eta": "0.01 * (1 + block)", "tau": "7 ms"})j", R"(, "set": {"eta": 0})"}},
    {"boundary statement",
     {"b.u = 0", "a.x = patterns[block]", "W = clip(W, -0.1, 0.1)", "S *= 0.5",
      "s = mean(W) + max_of(b.y)", "a.z = 0.3 * normal()", "b.u = tanh(W @ a.x)", "D -= 0.1 * D",
      "S.trace = 0"}},
    {"boundary",
     {"", R"(, "before": ["<boundary statement>"])", R"(, "after": ["<boundary statement>"])",
      R"(, "before": ["<boundary statement>"], "after": ["<boundary statement>"])"}},
    {"length",
     {R"("steps": 9)", R"("duration": "14 ms")", R"("steps": "4 + 3 * block")",
      R"j("steps": "5 + randint(9)")j"}},
    {"own step",
     {"", "", "",
      R"j(, "step": ["a.spike = <event>", "b.g += <sparse input>", "b.y = tanh(W @ a.x + b.g)"])j"}},
    {"batch input",
     {"patterns[(step + sample) % 5]", "tanh(normal())", "0.5 * a.x + 0.1 * sample"}},
    {"batch term",
     {"W @ a.x", "W @ a.x - mean(b.y)", "B.T @ a.x / (1 + norm(a.x))",
      "W @ relu(a.x) + max_of(a.x) / 4", "a.x[sample % 2] + cumsum(W @ a.x) / size(b)",
      "W @ a.x + batch_mean(b.y)", "D @ a.x", "D @ a.spike + W @ a.spike",
      "W @ a.x * exp(-min(since(b.spike), 50 ms) / 5 ms)"}},
    {"batch rule",
     {"W += eta * batch_mean(post.y * pre.x)",
      "W += eta * batch_mean(post.y * (pre.x - post.y * W))",
      "W = clip(W - eta * batch_mean(post.y * pre.x), -0.2, 0.2)",
      "M += eta * batch_mean(post.x * pre.x) / 8"}},
    {"last phase",
     {R"("steps": 19<until>)", R"("steps": 19)", R"("steps": 7)",
      R"j("steps": 5, "batch": 3, "step": ["a.x = <batch input>", "b.y = tanh(<batch term>)", "<batch rule>"])j",
      R"j("steps": 6, "repeat": 2, "batch": 3, "step": ["a.x = <batch input>", "a.spike = <event>", "b.y = tanh(<batch term>)", "b.spike = <b event>", "<batch rule>"])j"}},
    {"sampling",
     {R"("every": "3 ms")", R"("at": "block")", R"("every": "5 ms", "mean": true)",
      R"("during": "first")", R"("at": "second", "mean": true, "during": "second")",
      R"("every": "2 ms", "by": "block", "labels": ["s"])",
      R"("every": "4 ms", "mean": true, "where": "step % 3 > 0")", R"("by": "first")"}},
};

}  // namespace

std::string Generator::expand(const std::string& text, int depth) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end = text[at] == '<' ? text.find('>', at) : std::string::npos;
    const auto symbol = end == std::string::npos ? kGrammar.end()
                                                 : kGrammar.find(text.substr(at + 1, end - at - 1));
    if (symbol == kGrammar.end()) {
      result += text[at];
      continue;
    }
    // The first two productions of a symbol lead to an end.
    result += expand(symbol->second[below(depth > 4 ? 2 : symbol->second.size())], depth + 1);
    at = end;
  }
  return result;
}

}  // namespace hebbly::testing

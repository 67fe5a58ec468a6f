#include "engine/model/syntax.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>

#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_name_part(char c) { return is_letter(c) || is_digit(c); }

// Recursive descent, from the loosest operator to the tightest.
class Parser {
 public:
  Parser(std::string_view text, const SourceLocation& origin) : rest_(text), origin_(origin) {
    skip_blanks();
  }

  Syntax whole(bool may_assign) {
    Syntax result = expression();
    if (may_assign && take({"'"})) {
      require("=");
      result = node(Syntax::Kind::assignment, "'=", std::move(result), expression());
    } else if (const auto symbol =
                   may_assign ? take({"=", "+=", "-=", "*=", "/="}) : std::nullopt) {
      result = node(Syntax::Kind::assignment, *symbol, std::move(result), expression());
    }
    if (!rest_.empty()) expected("an operator");
    return result;
  }

 private:
  using Symbols = std::initializer_list<std::string_view>;
  using Rule = Syntax (Parser::*)();

  Syntax expression() {
    Syntax condition = disjunction();
    if (!take({"?"})) return condition;
    Syntax then = nested(&Parser::expression);
    require(":");
    return node(Syntax::Kind::operation, "?", std::move(condition), std::move(then),
                nested(&Parser::expression));
  }

  Syntax disjunction() { return chain({"||"}, &Parser::conjunction); }
  Syntax conjunction() { return chain({"&&"}, &Parser::negation); }

  // `not` is a name unless an operand follows it.
  Syntax negation() {
    if (peek_word() != "not") return comparison();
    Parser ahead = *this;
    ahead.advance(3);
    ahead.skip_blanks();
    const char next = ahead.peek(0);
    const bool has_operand = (is_name_part(next) && ahead.find_word_operator().empty()) ||
                             next == '(' || (next == '!' && ahead.peek(1) != '=');
    if (!has_operand) return comparison();
    rest_ = ahead.rest_;
    return node(Syntax::Kind::operation, "!", nested(&Parser::negation));
  }

  Syntax comparison() { return chain({"<", "<=", ">", ">=", "==", "!="}, &Parser::sum, false); }
  Syntax sum() { return chain({"+", "-"}, &Parser::product); }
  Syntax product() { return chain({"*", "/", "%", "@"}, &Parser::unary); }

  Syntax unary() {
    if (const auto symbol = take({"-", "+", "!"}))
      return node(Syntax::Kind::operation, *symbol, nested(&Parser::unary));
    Syntax base = operand();
    while (take({"["})) base = brackets(std::move(base));
    if (!take({"^"})) return base;
    return node(Syntax::Kind::operation, "^", std::move(base), nested(&Parser::unary));
  }

  // What follows "[". `cells[0:800].v` is `cells.v[0:800]`.
  Syntax brackets(Syntax base) {
    Syntax result = node(Syntax::Kind::subscript, "", std::move(base),
                         peek(0) == ':' ? Syntax{} : nested(&Parser::expression));
    if (take({":"})) {
      result.kind = Syntax::Kind::slice;
      if (peek(0) != ']') adopt(result, nested(&Parser::expression));
    } else {
      while (take({","})) adopt(result, nested(&Parser::expression));
    }
    require("]");
    if (result.args[0].kind == Syntax::Kind::name && peek(0) == '.' && is_letter(peek(1))) {
      result.args[0].text += advance(1);
      result.args[0].text += advance(peek_word().size());
      skip_blanks();
    }
    return result;
  }

  Syntax operand() {
    if (take({"("})) {
      Syntax inner = nested(&Parser::expression);
      require(")");
      inner.is_bracketed = true;
      return inner;
    }
    if (is_digit(peek(0)) || (peek(0) == '.' && is_digit(peek(1)))) return parse_number();
    if (peek(0) == '"' || peek(0) == '\'') {
      const size_t end = rest_.find(peek(0), 1);
      if (end == std::string_view::npos) expected("a text with a closing quote");
      Syntax quoted = node(Syntax::Kind::quoted, advance(end + 1));
      skip_blanks();
      return quoted;
    }
    if (!is_letter(peek(0))) expected("a value");
    size_t length = 0;
    while (is_name_part(peek(length)) || (peek(length) == '.' && is_letter(peek(length + 1))))
      ++length;
    Syntax result = node(Syntax::Kind::name, advance(length));
    skip_blanks();
    if (!take({"("})) return result;
    result.kind = Syntax::Kind::call;
    if (take({")"})) return result;
    do {
      adopt(result, nested(&Parser::expression));
    } while (take({","}));
    require(")");
    return result;
  }

  Syntax parse_number() {
    const std::string digits =
        advance(std::min(rest_.find_first_not_of("0123456789."), rest_.size()));
    double exponent = 0;
    if (const size_t sign = peek(1) == '+' || peek(1) == '-' ? 1 : 0;
        (peek(0) == 'e' || peek(0) == 'E') && is_digit(peek(1 + sign))) {
      exponent = std::strtod(
          &advance(std::min(rest_.find_first_not_of("0123456789", 1 + sign), rest_.size()))[1],
          nullptr);
    }
    skip_blanks();
    const Unit scale = unit();
    const std::string text = fmt::format("{}e{:.0f}", digits, exponent + scale.decade);
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || *end != '\0') {
      origin_.fail(fmt::format("{} is not a usable number", text),
                   "Write one from 1e-308 to 1e308.");
    }
    return {Syntax::Kind::number, "", {}, value * scale.factor, scale.dimension};
  }

  Unit unit() {
    size_t length = rest_.starts_with("µ") || rest_.starts_with("μ") ? 2 : 0;
    while (is_letter(peek(length))) ++length;
    if (length == 0 || !find_word_operator().empty()) return {};
    const std::string name = advance(length);
    auto known_unit = find_unit(name);
    if (!known_unit) {
      origin_.fail(
          fmt::format("unknown unit \"{}\"", name),
          suggest(name, unit_names(), "Use one such as ms.") + " To multiply, write \"*\".");
    }
    // In "2 ms^2" the power is the unit's alone.
    const size_t digit = peek(1) == '-' ? 2 : 1;
    if (peek(0) == '^' && is_digit(peek(digit)) && !is_digit(peek(digit + 1)) &&
        peek(digit + 1) != '.') {
      const int power = std::stoi(advance(digit + 1).substr(1));
      known_unit = {known_unit->dimension.pow(power), known_unit->decade * power,
                    std::pow(known_unit->factor, power)};
    }
    skip_blanks();
    return *known_unit;
  }

  Syntax chain(Symbols symbols, Rule term, bool repeats = true) {
    Syntax left = (this->*term)();
    while (const auto symbol = take(symbols)) {
      left = node(Syntax::Kind::operation, *symbol, std::move(left), (this->*term)());
      if (!repeats) break;
    }
    return left;
  }

  Syntax nested(Rule rule) {
    if (++brackets_ > limits::kBrackets) too_deep(limits::kBrackets);
    Syntax result = (this->*rule)();
    --brackets_;
    return result;
  }

  template <class... Args>
  Syntax node(Syntax::Kind kind, std::string text, Args... args) const {
    Syntax result{kind, std::move(text)};
    (adopt(result, std::move(args)), ...);
    return result;
  }

  void adopt(Syntax& parent, Syntax child) const {
    parent.depth = std::max(parent.depth, child.depth + 1);
    if (parent.depth > limits::kExpressionDepth) too_deep(limits::kExpressionDepth);
    parent.args.push_back(std::move(child));
  }

  [[nodiscard]] char peek(size_t ahead) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  [[nodiscard]] std::string_view peek_word() const {
    return {rest_.begin(), std::ranges::find_if_not(rest_, is_name_part)};
  }

  // The symbol for which the next word stands, if it is `and` or `or`.
  [[nodiscard]] std::string_view find_word_operator() const {
    return peek_word() == "and" ? "&&" : peek_word() == "or" ? "||" : "";
  }

  std::string advance(size_t length) {
    std::string taken(rest_.substr(0, length));
    rest_.remove_prefix(length);
    return taken;
  }

  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  // The next symbol, read as long as it can be, if it is one of these.
  std::optional<std::string> take(Symbols symbols) {
    constexpr std::array kPairs{"<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/="};
    const size_t length = std::ranges::contains(kPairs, rest_.substr(0, 2)) ? 2 : 1;
    const bool is_word = !find_word_operator().empty();
    std::string symbol(is_word ? find_word_operator() : rest_.substr(0, length));
    if (!std::ranges::contains(symbols, symbol)) return std::nullopt;
    advance(is_word ? peek_word().size() : length);
    skip_blanks();
    return symbol;
  }

  void require(std::string_view symbol) {
    if (!take({symbol})) expected(fmt::format("\"{}\"", symbol));
  }

  [[noreturn]] void expected(std::string_view requested) const {
    const char next = peek(0);
    origin_.fail(rest_.empty()
                     ? fmt::format("{} is missing at the end", requested)
                     : fmt::format("{} is expected at \"{}\"", requested, rest_.substr(0, 24)),
                 next == '*'                  ? "Write a power as a ^ b."
                 : next == '<' || next == '>' ? "Write a range as a < x && x < b."
                 : next == '\'' ? "A derivative stands alone on the left: v' = ..."
                                : "Look for a missing operator, operand or bracket there.");
  }

  [[noreturn]] void too_deep(int limit) const {
    origin_.fail(fmt::format("the expression nests deeper than the limit of {}", limit),
                 "Split it into several statements.");
  }

  std::string_view rest_;
  const SourceLocation& origin_;
  int brackets_ = 0;
};

}  // namespace

Syntax parse_expression(const std::string& text, const SourceLocation& origin) {
  return Parser(text, origin).whole(false);
}

Syntax parse_statement(const std::string& text, const SourceLocation& origin) {
  Syntax statement = Parser(text, origin).whole(true);
  if (statement.kind != Syntax::Kind::assignment && statement.kind != Syntax::Kind::name) {
    origin.fail("the statement assigns nothing", "Write target = value, or the name of a block.");
  }
  return statement;
}

bool is_identifier(const std::string& text) {
  return !text.empty() && is_letter(text.front()) && std::ranges::all_of(text, is_name_part);
}

}  // namespace hebbly

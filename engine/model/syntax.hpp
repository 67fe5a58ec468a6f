// Parses expressions and statements into syntax trees, without resolving names.
#pragma once

#include <string>
#include <vector>

#include "engine/error.hpp"
#include "engine/model/dimension.hpp"

namespace hebbly {

struct Syntax {
  // The arguments of a slice are the array, the first index and, unless it is omitted, the end.
  enum class Kind { number, quoted, name, call, operation, subscript, slice, assignment };

  Kind kind = Kind::number;
  std::string
      text;  // a dotted name, a text with its quotes, or an operator ("?" has three arguments)
  std::vector<Syntax> args;
  double value = 0;  // in SI
  Dimension dimension;
  int depth = 1;
  bool is_bracketed = false;
};

Syntax parse_expression(const std::string& text, const SourceLocation& origin);

// An assignment, or a bare name.
Syntax parse_statement(const std::string& text, const SourceLocation& origin);

bool is_identifier(const std::string& text);

}  // namespace hebbly

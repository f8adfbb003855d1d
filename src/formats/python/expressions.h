#pragma once

#include <deque>
#include <string>

#include "formats/python/tokens.h"

namespace gpuready::formats {

// A node of an expression's syntax tree. Its operands are `child` and the nodes that follow that by `next`.
struct PythonExpression {
  enum class Kind : char {
    unknown,        // invalid, too large, a lambda, or of no interest
    name,           // `text`
    number,         // `text`
    string,         // `text`, with its escapes replaced
    concatenation,  // of adjacent strings, and of an f-string's parts
    tuple,
    list,
    set,
    dict,       // of pairs and double_stars
    pair,       // key, value
    attribute,  // `text` of the operand
    subscript,  // container, index
    slice,      // start, stop; either may be omitted
    omitted,
    call,     // function, arguments
    keyword,  // text=operand
    star,
    double_star,
    unary,          // `text` is the operator
    binary,         // the same; also for comparisons, including "not in" and "is not"
    logical,        // `and` or `or`
    conditional,    // condition, value, other value
    assignment,     // text := operand
    comprehension,  // the element (a pair for a dict), then loops and conditions; `text` is the bracket
    loop,           // target, iterable
  };

  Kind kind = Kind::unknown;
  int line = 0;
  std::string_view text;
  PythonExpression* child = nullptr;
  PythonExpression* next = nullptr;

  const PythonExpression& first() const { return *child; }
  const PythonExpression& second() const { return *child->next; }
};

// Owns the trees that it makes. The source text must outlive them.
class PythonExpressions {
public:
  // An expression, or several with commas between them. Never fails: what is not understood is `unknown`.
  const PythonExpression& parse(PythonTokens tokens);

private:
  friend class ExpressionParser;

  std::deque<PythonExpression> m_nodes;
  std::deque<std::string> m_unescaped;
};

}  // namespace gpuready::formats

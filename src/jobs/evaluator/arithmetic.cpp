#include "jobs/evaluator/arithmetic.h"

#include <array>

#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Integer = std::optional<std::int64_t>;

struct Operator {
  std::string_view text;
  int precedence = 0;
};

// Longest first.
constexpr std::array<Operator, 19> k_operators{{{"||", 1},
                                                {"&&", 2},
                                                {"==", 6},
                                                {"!=", 6},
                                                {"<=", 7},
                                                {">=", 7},
                                                {"<<", 8},
                                                {">>", 8},
                                                {"**", 11},
                                                {"|", 3},
                                                {"^", 4},
                                                {"&", 5},
                                                {"<", 7},
                                                {">", 7},
                                                {"+", 9},
                                                {"-", 9},
                                                {"*", 10},
                                                {"/", 10},
                                                {"%", 10}}};

Integer multiply(Integer a, Integer b) {
  std::int64_t product = 0;
  return a && b && !__builtin_mul_overflow(*a, *b, &product) ? Integer(product) : std::nullopt;
}

Integer power(std::int64_t base, std::int64_t exponent) {
  Integer result = exponent >= 0 && exponent < 64 ? Integer(1) : std::nullopt;
  for (std::int64_t i = 0; result && i < exponent; ++i) {
    result = multiply(result, base);
  }
  return result;
}

// bash wraps around on overflow. No sane script relies on it, so such a result is unknown here.
Integer apply_operator(std::string_view operation, Integer left, Integer right) {
  constexpr std::int64_t k_largest = std::int64_t{1} << 61;
  if (!left || !right || *left > k_largest || *left < -k_largest || *right > k_largest ||
      *right < -k_largest) {
    return std::nullopt;
  }
  const std::int64_t a = *left;
  const std::int64_t b = *right;
  if (operation == "/" || operation == "%") {
    return b == 0 ? std::nullopt : Integer(operation == "/" ? a / b : a % b);
  }
  const std::array<std::pair<std::string_view, Integer>, 17> results{{
      {"+", a + b},
      {"-", a - b},
      {"*", multiply(a, b)},
      {"**", power(a, b)},
      {"<<", multiply(a, power(2, b))},
      {">>", b >= 0 && b < 64 ? Integer(a >> b) : std::nullopt},
      {"&", a & b},
      {"|", a | b},
      {"^", a ^ b},
      {"&&", a != 0 && b != 0},
      {"||", a != 0 || b != 0},
      {"==", a == b},
      {"!=", a != b},
      {"<", a < b},
      {">", a > b},
      {"<=", a <= b},
      {">=", a >= b},
  }};
  return first(results, [&](const auto& entry) { return entry.first == operation; })->second;
}

Integer parse_constant(std::string_view text) {
  if (consume_prefix(text, "10#")) {
    return parse_integer(text);
  }
  if (text.starts_with("0x")) {
    return parse_integer(text, 16);
  }
  return parse_integer(text, text.starts_with('0') ? 8 : 10);
}

class Calculator {
public:
  Calculator(std::string_view expression, const ArithmeticVariables& variables)
      : m_variables(variables), m_operands(expression), m_text(without_tags(expression)), m_rest(m_text) {}

  Value result() {
    Integer number = trim(m_rest).empty() ? 0 : assignment();
    while (accept(",")) {
      number = assignment();
    }
    return value_of(trim(m_rest).empty() ? number : std::nullopt);
  }

private:
  Value value_of(Integer number) const {
    if (number) {
      return std::to_string(*number) + tags_of(m_operands);
    }
    return has_mark(m_operands, Mark::random) ? marked(Mark::random, "RANDOM") : derived_from(m_operands);
  }

  bool accept(std::string_view text) {
    m_rest = trim(m_rest);
    return consume_prefix(m_rest, text);
  }

  std::string take_word() {
    m_rest = trim(m_rest);
    const auto* end = std::find_if_not(m_rest.begin(), m_rest.end(), [](char c) {
      return is_alphanumeric(c) || c == '_' || c == '#' || (c < ' ' && !is_space(c));
    });
    std::string word(m_rest.begin(), end);
    m_rest.remove_prefix(word.size());
    return word;
  }

  Integer read(const std::string& name) {
    const Value value = m_variables.get(name);
    m_operands += value;
    return is_empty(value) == true ? 0 : parse_constant(trim(known(value).value_or("")));
  }

  Integer store(const std::string& name, Integer number) {
    m_variables.set(name, value_of(number));
    return number;
  }

  // Gives up on deep nesting by dropping the rest of the text.
  template <typename Parse>
  Integer nested(Parse parse) {
    if (++m_depth > 100) {
      m_rest = "?";
      return std::nullopt;
    }
    const Integer number = parse();
    --m_depth;
    return number;
  }

  Integer assignment() {
    return nested([&]() -> Integer {
      const std::string_view start = m_rest;
      if (const std::string name = take_word(); is_variable_name(name)) {
        for (const std::string_view operation : {"+", "-", "*", "/", "%"}) {
          if (accept(std::string(operation) + "=")) {
            const Integer right = assignment();
            return store(name, apply_operator(operation, read(name), right));
          }
        }
        if (accept("=") && !m_rest.starts_with('=')) {
          return store(name, assignment());
        }
      }
      m_rest = start;
      return conditional();
    });
  }

  Integer conditional() {
    const Integer condition = binary(1);
    if (!accept("?")) {
      return condition;
    }
    const Integer if_true = assignment();
    const Integer if_false = accept(":") ? assignment() : std::nullopt;
    if (!condition) {
      return std::nullopt;
    }
    return *condition != 0 ? if_true : if_false;
  }

  Integer binary(int least_precedence) {
    Integer left = nested([&] { return unary(); });
    while (true) {
      m_rest = trim(m_rest);
      const Operator* next =
          first(k_operators, [&](const Operator& each) { return m_rest.starts_with(each.text); });
      if (next == nullptr || next->precedence < least_precedence) {
        return left;
      }
      accept(next->text);
      const Integer right = nested([&] { return binary(next->precedence + (next->text == "**" ? 0 : 1)); });
      left = apply_operator(next->text, left, right);
    }
  }

  Integer unary() {
    for (const std::string_view step : {"++", "--"}) {
      if (accept(step)) {
        const std::string name = take_word();
        return is_variable_name(name) ? store(name, apply_operator(step.substr(1), read(name), 1))
                                      : std::nullopt;
      }
    }
    for (const std::string_view sign : {"+", "-", "!"}) {
      if (accept(sign)) {
        return apply_operator(sign == "!" ? "==" : sign, 0, nested([&] { return unary(); }));
      }
    }
    if (accept("(")) {
      const Integer number = assignment();
      return accept(")") ? number : std::nullopt;
    }
    const std::string word = take_word();
    if (!is_variable_name(word)) {
      return parse_constant(word);
    }
    const Integer number = read(word);
    for (const std::string_view step : {"++", "--"}) {
      if (accept(step)) {
        store(word, apply_operator(step.substr(1), number, 1));
      }
    }
    return number;
  }

  const ArithmeticVariables& m_variables;
  Value m_operands;  // all text that the result depends on
  Value m_text;
  std::string_view m_rest;
  int m_depth = 0;
};

}  // namespace

Value evaluate_arithmetic(std::string_view expression, const ArithmeticVariables& variables) {
  return Calculator(expression, variables).result();
}

}  // namespace gpuready::jobs

#include "formats/python/expressions.h"

#include "util/text.h"

namespace gpuready::formats {

class ExpressionParser {
public:
  using Node = PythonExpression;
  using Kind = PythonExpression::Kind;

  ExpressionParser(PythonTokens tokens, PythonExpressions& owner) : m_tokens(tokens), m_owner(owner) {}

  Node* parse_all() {
    // Larger expressions are tables of data.
    constexpr std::size_t k_most_tokens = 20'000;
    Node* node = m_tokens.size() <= k_most_tokens ? parse_list(0) : nullptr;
    return node == nullptr || m_failed || m_at != m_tokens.size() ? make(Kind::unknown) : node;
  }

private:
  static constexpr int k_deepest = 60;
  static constexpr int k_not_level = 3;
  static constexpr int k_comparison_level = 4;
  static constexpr int k_unary_level = 11;

  // Adds operands to a node, in order.
  struct Operands {
    Node** end;

    void add(Node* node) {
      *end = node;
      end = &node->next;
    }
  };

  bool at_end() const { return m_failed || m_at >= m_tokens.size(); }
  [[gnu::always_inline]] bool sees(std::string_view word) const {
    return !at_end() && m_tokens[m_at].is(word);
  }
  [[gnu::always_inline]] bool sees_second(std::string_view word) const {
    return m_at + 1 < m_tokens.size() && m_tokens[m_at + 1].is(word);
  }
  bool sees_end_of_list() const { return at_end() || m_tokens[m_at].depth_change() < 0 || sees("in"); }

  [[gnu::always_inline]] bool take(std::string_view word) {
    const bool found = sees(word);
    m_at += found ? 1 : 0;
    return found;
  }

  void expect(std::string_view word) { m_failed |= !take(word); }

  [[gnu::flatten]] Node* make(Kind kind, std::string_view text = {},
                              std::initializer_list<Node*> operands = {}) {
    Node* node = &m_owner.m_nodes.emplace_back();
    node->kind = kind;
    node->text = text;
    node->line = m_at == 0 ? 0 : m_tokens[m_at - 1].line;
    Operands list{&node->child};
    for (Node* operand : operands) {
      list.add(operand);
    }
    return node;
  }

  Node* fail_here() {
    m_failed = true;
    return make(Kind::unknown);
  }

  // A tuple without brackets. With a `level`, its items have no operators below that level.
  Node* parse_list(int level) {
    const auto parse_item = [&] { return level == 0 || sees("*") ? parse_element() : parse_binary(level); };
    Node* item = parse_item();
    if (!sees(",")) {
      return item;
    }
    Node* tuple = make(Kind::tuple, {}, {item});
    for (Operands items{&item->next}; take(",") && !sees_end_of_list();) {
      items.add(parse_item());
    }
    return tuple;
  }

  Node* parse_element() {
    if (take("*")) {
      return make(Kind::star, {}, {parse_binary(k_comparison_level + 1)});
    }
    if (take("**")) {
      return make(Kind::double_star, {}, {parse_expression()});
    }
    if (!at_end() && m_tokens[m_at].is_name() && (sees_second("=") || sees_second(":="))) {
      const Kind kind = sees_second("=") ? Kind::keyword : Kind::assignment;
      const PythonToken& name = m_tokens[m_at];
      m_at += 2;
      return make(kind, name.text, {parse_expression()});
    }
    return parse_expression();
  }

  Node* parse_expression() {
    if (++m_depth > k_deepest) {
      return fail_here();
    }
    Node* node = nullptr;
    if (take("lambda")) {
      m_at += find_outside_brackets(m_tokens.subspan(m_at), ":");
      expect(":");
      parse_expression();
      node = make(Kind::unknown);
    } else {
      node = parse_binary(1);
      if (take("if")) {
        Node* condition = parse_binary(1);
        expect("else");
        node = make(Kind::conditional, {}, {condition, node, parse_expression()});
      }
    }
    --m_depth;
    return node;
  }

  // How tightly the next token binds as a binary operator; 0 if it is none.
  int next_level() const {
    if (at_end() || m_tokens[m_at].is_string()) {
      return 0;
    }
    const std::string_view text = m_tokens[m_at].text;
    switch (text.front()) {
      case 'o':
        return text == "or" ? 1 : 0;
      case 'a':
        return text == "and" ? 2 : 0;
      case 'i':
      case 'n':
      case '=':
      case '!':
        return text == "in" || text == "is" || text == "not" || text == "==" || text == "!="
                   ? k_comparison_level
                   : 0;
      case '<':
      case '>':
        return text == "<<" || text == ">>" ? 8 : k_comparison_level;
      case '|':
        return 5;
      case '^':
        return 6;
      case '&':
        return 7;
      case '+':
      case '-':
        return 9;
      case '*':
      case '/':
      case '%':
      case '@':
        return text == "**" ? k_unary_level : 10;
      default:
        return 0;
    }
  }

  std::string_view take_operator() {
    const std::string_view text = m_tokens[m_at++].text;
    if (text == "is" && take("not")) {
      // untranslated: Python
      return "is not";
    }
    if (text == "not") {
      expect("in");
      // untranslated: Python
      return "not in";
    }
    return text;
  }

  Node* parse_binary(int lowest_level) {
    if (++m_depth > k_deepest) {
      return fail_here();
    }
    Node* left = nullptr;
    if (sees("not") || sees("-") || sees("+") || sees("~") || sees("await")) {
      const std::string_view name = m_tokens[m_at++].text;
      left = make(Kind::unary, name, {parse_binary(name == "not" ? k_not_level : k_unary_level)});
    } else {
      left = parse_primary();
    }
    const Node* last_compared = nullptr;
    for (int level = next_level(); level >= lowest_level; level = next_level()) {
      const std::string_view name = take_operator();
      Node* right = parse_binary(level + 1);
      if (level == k_comparison_level && last_compared != nullptr) {
        // a < b < c means a < b and b < c.
        Node* middle = &m_owner.m_nodes.emplace_back(*last_compared);
        left = make(Kind::logical, "and", {left, make(Kind::binary, name, {middle, right})});
      } else {
        left = make(level < k_not_level ? Kind::logical : Kind::binary, name, {left, right});
      }
      last_compared = level == k_comparison_level ? right : nullptr;
    }
    --m_depth;
    return left;
  }

  Node* parse_primary() {
    Node* node = parse_atom();
    while (!at_end() && m_tokens[m_at].kind == PythonToken::Kind::symbol) {
      if (take(".")) {
        if (at_end()) {
          return fail_here();
        }
        const std::string_view name = m_tokens[m_at++].text;
        node = make(Kind::attribute, name, {node});
      } else if (take("(")) {
        Node* call = make(Kind::call, {}, {node});  // on the line of its opening parenthesis
        for (Operands arguments{&node->next}; !sees_end_of_list();) {
          arguments.add(parse_comprehension(parse_element(), "("));
          if (!take(",")) {
            break;
          }
        }
        expect(")");
        node = call;
      } else if (take("[")) {
        node = make(Kind::subscript, {}, {node, parse_index()});
      } else {
        break;
      }
    }
    return node;
  }

  Node* parse_index() {
    const auto parse_bound = [&] {
      return sees(":") || sees("]") || sees(",") ? make(Kind::omitted) : parse_element();
    };
    Node* index = parse_bound();
    if (take(":")) {
      index = make(Kind::slice, {}, {index, parse_bound()});
    }
    if (sees(",") || sees(":")) {
      Node* tuple = make(Kind::tuple, {}, {index});
      for (Operands items{&index->next}; take(",") || take(":");) {
        items.add(parse_bound());
      }
      index = tuple;
    }
    expect("]");
    return index;
  }

  // Returns `element` itself if no `for` follows it.
  Node* parse_comprehension(Node* element, std::string_view bracket) {
    if (!sees("for")) {
      return element;
    }
    Node* node = make(Kind::comprehension, bracket, {element});
    for (Operands clauses{&element->next}; sees("for") || sees("if");) {
      if (take("for")) {
        Node* target = parse_list(k_comparison_level + 1);
        expect("in");
        clauses.add(make(Kind::loop, {}, {target, parse_binary(1)}));
      } else if (take("if")) {
        clauses.add(parse_binary(1));
      }
    }
    return node;
  }

  Node* parse_display(Kind kind, std::string_view open, std::string_view close) {
    Node* node = make(kind);
    bool has_comma = false;
    for (Operands items{&node->child}; !sees_end_of_list();) {
      Node* item = parse_element();
      if (open == "{" && take(":")) {
        item = make(Kind::pair, {}, {item, parse_expression()});
      } else if (open == "{" && item->kind != Kind::double_star) {
        node->kind = Kind::set;
      }
      if (sees("for")) {
        node = parse_comprehension(item, open);
        break;
      }
      items.add(item);
      if (!take(",")) {
        break;
      }
      has_comma = true;
    }
    expect(close);
    return node->kind == Kind::tuple && node->child != nullptr && !has_comma ? node->child : node;
  }

  Node* parse_atom() {
    if (at_end()) {
      return fail_here();
    }
    if (m_tokens[m_at].is_string()) {
      return parse_strings();
    }
    const PythonToken& token = m_tokens[m_at++];
    if (token.kind != PythonToken::Kind::symbol) {
      return make(token.is_name() ? Kind::name : Kind::number, token.text);
    }
    switch (token.text.front()) {
      case '(':
        return parse_display(Kind::tuple, "(", ")");
      case '[':
        return parse_display(Kind::list, "[", "]");
      case '{':
        return parse_display(Kind::dict, "{", "}");
      case '.':  // ... or .5
        while (take(".")) {
        }
        m_at += !at_end() && m_tokens[m_at].kind == PythonToken::Kind::number ? 1 : 0;
        return make(Kind::unknown);
      default:
        return fail_here();
    }
  }

  Node* make_string(std::string_view text, bool is_raw) {
    if (is_raw || !contains(text, "\\")) {
      return make(Kind::string, text);
    }
    std::string result;
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (text[at] != '\\' || at + 1 == text.size()) {
        result += text[at];
        continue;
      }
      const std::string_view escaped = text.substr(++at, 1);
      if (contains("abfrtvxuUN01234567\r", escaped)) {
        return make(Kind::unknown);
      }
      if (escaped == "n") {
        result += '\n';
      } else if (escaped != "\n") {
        result.append(contains("\\'\"", escaped) ? "" : "\\").append(escaped);
      }
    }
    return make(Kind::string, m_owner.m_unescaped.emplace_back(std::move(result)));
  }

  // Only a dotted name is understood between an f-string's braces.
  Node* make_field(std::string_view text) {
    Node* node = nullptr;
    for (const std::string_view name : split(text, '.')) {
      if (!is_variable_name(name)) {
        return make(Kind::unknown);
      }
      node = node == nullptr ? make(Kind::name, name) : make(Kind::attribute, name, {node});
    }
    return node;
  }

  Node* parse_strings() {
    Node* node = make(Kind::concatenation);
    Operands parts{&node->child};
    bool has_fields = false;
    while (!at_end() && m_tokens[m_at].is_string()) {
      const PythonToken& token = m_tokens[m_at++];
      std::string_view rest = token.text;
      for (; token.is_formatted && contains(rest, "{"); has_fields = true) {
        const auto [literal, after] = split_once(rest, "{");
        const auto [field, following] = split_once(after, "}");
        parts.add(make_string(literal, token.is_raw));
        parts.add(make_field(field));
        rest = contains(field, "{") ? "" : following;
      }
      parts.add(make_string(rest, token.is_raw));
    }
    return has_fields || node->child->next != nullptr ? node : node->child;
  }

  PythonTokens m_tokens;
  PythonExpressions& m_owner;
  std::size_t m_at = 0;
  int m_depth = 0;
  bool m_failed = false;
};

const PythonExpression& PythonExpressions::parse(PythonTokens tokens) {
  return *ExpressionParser(tokens, *this).parse_all();
}

}  // namespace gpuready::formats

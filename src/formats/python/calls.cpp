#include "formats/python/calls.h"

namespace gpuready::formats {
namespace {

// The dotted name that ends before the parenthesis at `open`. Empty for f().g(), "x".join() and the like.
PythonTokens callee_before(PythonTokens tokens, std::size_t open) {
  std::size_t begin = open;
  while (begin > 0 && tokens[begin - 1].is_name()) {
    if (begin == 1 || !tokens[begin - 2].is(".")) {
      const bool defines = begin > 1 && (tokens[begin - 2].is("def") || tokens[begin - 2].is("class"));
      return defines ? PythonTokens() : tokens.subspan(begin - 1, open - begin + 1);
    }
    begin -= 2;
  }
  return {};
}

struct OpenBracket {
  std::size_t position;
  std::size_t first_keyword;
  bool in_lambda_parameters = false;
};

}  // namespace

std::vector<PythonCall> find_keyword_calls(const PythonSource& source) {
  std::vector<PythonCall> calls;
  std::vector<OpenBracket> open;
  std::vector<std::string_view> keywords;
  for (std::size_t index = 0; index < source.statements().size(); ++index) {
    const PythonTokens tokens = source.statements()[index].tokens;
    open.clear();
    keywords.clear();
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const int change = tokens[i].depth_change();
      if (change > 0) {
        open.push_back({i, keywords.size()});
      } else if (open.empty()) {
        continue;
      } else if (change < 0) {
        const OpenBracket bracket = open.back();
        open.pop_back();
        if (keywords.size() > bracket.first_keyword) {
          if (const PythonTokens callee = callee_before(tokens, bracket.position); !callee.empty()) {
            const auto call_keywords = std::span(keywords).subspan(bracket.first_keyword);
            calls.push_back({callee, {call_keywords.begin(), call_keywords.end()}, index});
          }
          keywords.resize(bracket.first_keyword);
        }
      } else if (tokens[i].is("lambda") || tokens[i].is(":")) {
        open.back().in_lambda_parameters = tokens[i].is("lambda");
      } else if (tokens[i].is("=") && tokens[i - 1].is_name() && !open.back().in_lambda_parameters) {
        keywords.push_back(tokens[i - 1].text);
      }
    }
  }
  return calls;
}

PythonParameters parse_parameters(const PythonStatement& header) {
  PythonParameters parameters;
  const PythonTokens tokens = header.tokens;
  int depth = 0;
  bool in_list = false;
  for (std::size_t i = 1; i < tokens.size() && !(in_list && depth == 0); ++i) {
    in_list |= depth == 0 && tokens[i].is("(");
    const bool starts_parameter = in_list && depth == 1 && (tokens[i - 1].is("(") || tokens[i - 1].is(","));
    depth += tokens[i].depth_change();
    if (!starts_parameter) {
      continue;
    }
    if (tokens[i].is_name()) {
      parameters.names.emplace_back(tokens[i].text);
      parameters.keywords.emplace_back(tokens[i].text);
    } else if (tokens[i].is("/")) {
      parameters.keywords.clear();
    } else if (i + 1 < tokens.size() && tokens[i + 1].is_name()) {
      parameters.names.emplace_back(tokens[i + 1].text);
      parameters.takes_any_keyword |= tokens[i].is("**");
    }
  }
  return parameters;
}

std::string_view defined_name(const PythonStatement& statement) {
  const PythonTokens tokens = statement.tokens.subspan(statement.starts_with("async") ? 1 : 0);
  return tokens.size() > 2 && (tokens[0].is("def") || tokens[0].is("class")) ? tokens[1].text : "";
}

std::vector<std::string_view> assigned_names(const PythonStatement& statement) {
  const PythonTokens tokens = statement.tokens;
  std::size_t targets_end = 0;
  int depth = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    depth += tokens[i].depth_change();
    if (depth == 0 && i == 1 && tokens[i].is(":") && tokens.size() > 2) {
      targets_end = i;
      break;
    }
    if (depth == 0 && tokens[i].is("=")) {
      targets_end = i;
    }
  }
  std::vector<std::string_view> names;
  bool in_list = false;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const PythonToken& token = tokens[i];
    const auto next_is = [&](std::string_view word) {
      return i + 1 < tokens.size() && tokens[i + 1].is(word);
    };
    if (token.is("for") || token.is("lambda") || token.is("in") || token.is(":")) {
      in_list = token.is("for") || token.is("lambda");
    } else if (token.is_name() && !(i > 0 && tokens[i - 1].is(".")) && !next_is(".") && !next_is("[") &&
               !next_is("(") &&
               (i < targets_end || in_list || next_is(":=") || (i > 0 && tokens[i - 1].is("as")))) {
      names.push_back(token.text);
    }
  }
  return names;
}

}  // namespace gpuready::formats

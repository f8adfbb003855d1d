#pragma once

#include <string>
#include <vector>

#include "formats/python/tokens.h"
#include "util/text.h"

namespace gpuready::formats {

// A call of a dotted name, such as dist.send(x, dst=0), that passes keywords.
struct PythonCall {
  PythonTokens callee;  // the names and the dots between them
  std::vector<std::string_view> keywords;
  std::size_t statement = 0;

  std::string_view head() const { return callee.front().text; }
  // ".send" for dist.send.
  std::string tail() const { return join_tokens(callee.subspan(1)); }
};

std::vector<PythonCall> find_keyword_calls(const PythonSource& source);

struct PythonParameters {
  Strings names;
  Strings keywords;  // the names that may be passed by keyword
  bool takes_any_keyword = false;
};

// `header` is a def statement.
PythonParameters parse_parameters(const PythonStatement& header);

// The name that a def or class statement defines; empty for other statements.
std::string_view defined_name(const PythonStatement& statement);
// The names that a statement binds with =, for, as, := or lambda. It may include a few that are not bound.
std::vector<std::string_view> assigned_names(const PythonStatement& statement);

}  // namespace gpuready::formats

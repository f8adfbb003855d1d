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
  std::string tail() const;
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
// The names that a statement binds by =, for, as, := or lambda. It errs on the side of more.
std::vector<std::string_view> assigned_names(const PythonStatement& statement);
// "a.b.c" if the tokens start with such a name; `length` receives how many tokens it took.
std::string leading_dotted_name(PythonTokens tokens, std::size_t* length = nullptr);

}  // namespace gpuready::formats

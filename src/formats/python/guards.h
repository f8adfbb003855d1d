#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/python/calls.h"

namespace gpuready::formats {

// Packages often support several versions of torch, so a call that the installed torch rejects may never run.
// This decides whether a call is guarded: it runs only after a version or feature test, or its exception is
// caught. When in doubt it answers yes, since a wrong no becomes a false error.
class PythonGuards {
public:
  // A condition is a version test if it has a name that matches one of `words` (in lower case), contains
  // `keyword`, or is a flag. A flag is an imported constant, or a name whose value comes from a version test.
  PythonGuards(const PythonSource& source, const PythonCall& call, const Strings& words,
               std::string_view keyword);

  bool protect_the_call() const;

private:
  bool is_version_test(PythonTokens tokens) const;
  bool has_inline_test(PythonTokens tokens) const;
  bool opens_guarded_block(std::size_t index) const;
  bool is_guarded_indirectly() const;
  void mark_guarded();
  bool collect_flags();

  const PythonSource& m_source;
  const PythonCall& m_call;
  const Strings& m_words;
  std::string_view m_keyword;
  std::vector<std::size_t> m_functions;  // those around the call
  std::set<std::string, std::less<>> m_imported;
  std::set<std::string, std::less<>> m_flags;
  std::vector<bool> m_guarded;  // for each statement
};

// The def statements around statement `index`, innermost first.
std::vector<std::size_t> enclosing_functions(const PythonSource& source, std::size_t index);

}  // namespace gpuready::formats

#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/python/calls.h"

namespace gpuready::formats {

// Finds the code that runs only after a test of versions or features, or whose failure is caught.
class PythonGuards {
public:
  // A condition is such a test if a name in it matches one of `words` (in lower case), or contains the
  // keyword in question, is an imported constant, or was computed from such names.
  PythonGuards(const PythonSource& source, const PythonCall& call, const Strings& words,
               std::string_view keyword);

  bool protect_the_call() const;

private:
  bool is_test(PythonTokens tokens) const;
  bool tests_inline(PythonTokens tokens) const;
  bool opens_guarded_block(std::size_t index) const;
  bool is_tested_elsewhere() const;
  void mark_guarded();
  bool collect_flags();

  const PythonSource& m_source;
  const PythonCall& m_call;
  const Strings& m_words;
  std::string_view m_keyword;
  std::vector<std::size_t> m_functions;
  std::set<std::string, std::less<>> m_imported;
  std::set<std::string, std::less<>> m_flags;
  std::vector<bool> m_guarded;
};

// The def statements around statement `index`, innermost first.
std::vector<std::size_t> enclosing_functions(const PythonSource& source, std::size_t index);

}  // namespace gpuready::formats

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpuready::formats {

// A rough view of a Python file, which is several times quicker to get than its tokens. It may have a few
// entries too many.
struct PythonOutline {
  struct KeywordUse {
    std::string_view callee;  // a dotted name
    std::string_view keyword;
  };

  // The import statements, and those of the form `a = b.c`, from all scopes and without indentation.
  std::string bindings;
  std::vector<KeywordUse> keywords;
};

// The text must outlive the result.
PythonOutline read_outline(std::string_view text);

}  // namespace gpuready::formats

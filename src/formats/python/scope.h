#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/python/calls.h"

namespace gpuready::formats {

// One way in which a name gets its value.
struct Binding {
  enum class Kind {
    imported,  // `target` is an absolute dotted name
    alias,     // `target` is a dotted name in the same scope
    function,
    class_type,  // `bases` are dotted names in the same scope
    unknown,
  };

  Kind kind = Kind::unknown;
  std::string target;
  // For a class, those of its __init__ if it has one.
  std::optional<PythonParameters> parameters;
  Strings decorators;
  Strings bases;
};

// The names of a module or of one function's body. Every branch counts, so a name may have several bindings.
struct PythonScope {
  std::multimap<std::string, Binding, std::less<>> names;
  Strings star_imports;
};

enum class ScopeDetail { names_only, with_signatures };

// `function` is the index of a def statement, or nothing for the module.
PythonScope read_scope(const PythonSource& source, std::optional<std::size_t> function,
                       std::string_view package, ScopeDetail detail);

}  // namespace gpuready::formats

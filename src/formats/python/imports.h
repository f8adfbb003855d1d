#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/python/tokens.h"

namespace gpuready::formats {

// One name that an import statement binds.
struct PythonImport {
  std::string module;  // absolute
  std::string member;  // the x of `from module import x`, possibly "*"; empty for a plain import
  std::string alias;   // empty without `as`

  // `import a.b` binds a; `import a.b as c` and `from a import b as c` bind c to a.b.
  std::string bound_name() const;
  std::string target() const;
};

// For the module a.b.c these give "a", and "a.b". A top-level module has an empty parent.
std::string_view top_module(std::string_view module);
std::string_view parent_module(std::string_view module);
// Either part may be empty.
std::string join_dotted(std::string_view head, std::string_view tail);
// The package from which the relative imports of `module`, in the file `path`, start.
std::string package_of(std::string_view module, std::string_view path);

// Empty unless the statement is an import. `package` is where relative imports start.
std::vector<PythonImport> parse_import(const PythonStatement& statement, std::string_view package);

// For each statement, whether importing the module always runs it and fails if it fails.
std::vector<bool> unconditional_statements(const PythonSource& source);

// The string assigned to a module-level name, as in `cuda: Optional[str] = '12.8'`.
std::optional<std::string> assigned_string(const PythonSource& source, std::string_view name);

}  // namespace gpuready::formats

#pragma once

#include <optional>
#include <string>

#include "util/text.h"

namespace gpuready::os {

// The files of this machine, or of another machine whose file system is under the folder `root`.
class MachineFiles {
public:
  MachineFiles() = default;
  explicit MachineFiles(std::string root) : m_root(std::move(root)) {}

  bool is_live() const { return m_root.empty(); }
  // The path by which this process can open that machine's `path`.
  std::string locate(std::string_view path) const;
  // The inverse of locate().
  std::string unrooted(std::string_view path) const;

  // Follows links, and keeps absolute ones under the root. The last part need not exist.
  std::string resolve(const std::string& path) const;
  // Searches PATH, as a shell does. A name with a slash is taken as a path.
  std::optional<std::string> find_program(const std::string& name) const;

  bool has(std::string_view path) const;
  // The content without surrounding white space.
  std::optional<std::string> text(std::string_view path) const;
  std::optional<std::int64_t> number(std::string_view path, int base = 10) const;
  Strings names(std::string_view folder) const;
  Strings glob(std::string_view pattern) const;

private:
  std::string m_root;
};

inline std::optional<std::string> find_program(const std::string& name) {
  return MachineFiles().find_program(name);
}

}  // namespace gpuready::os

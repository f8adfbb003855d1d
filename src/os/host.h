#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/text.h"

// This process's surroundings: variables, platform and terminal.
namespace gpuready::os {

// Nothing when the variable is unset or empty.
std::optional<std::string> variable(const std::string& name);
std::map<std::string, std::string> all_variables();
// For this process and its children. No other thread may be running.
void change_variables(const std::map<std::string, std::optional<std::string>>& changes);
// The non-empty parts of a colon-separated variable.
Strings path_variable(const std::string& name);
// A name with a slash is taken as a path.
std::optional<std::string> find_program(const std::string& name);

std::string home_folder();
// Replaces a leading ~/.
std::string expand_home(const std::string& path);
// The XDG folder that `name` sets, or `fallback` under the home folder.
std::string user_folder(const std::string& name, std::string_view fallback);
std::string cache_folder();
std::string user_name();
std::string own_path();
// The name of the program that started this one.
std::string parent_program();
std::string host_platform();
std::string host_glibc();

// Occupies any of the three standard descriptors that is closed, or the next file opened would become it.
// Reading and printing the report still fail.
void reserve_standard_streams();
bool has_controlling_terminal();
bool is_terminal(int descriptor);
// Nothing when the descriptor is not a terminal.
std::optional<std::size_t> terminal_width(int descriptor);
// One line on standard error.
void print_progress(std::string_view line);

// The machine's files, which --root moves.
class MachineFiles {
public:
  MachineFiles() = default;
  explicit MachineFiles(std::string root) : m_root(std::move(root)) {}

  bool is_live() const { return m_root.empty(); }
  std::string locate(std::string_view path) const;
  // The inverse of locate().
  std::string unrooted(std::string_view path) const;

  // Follows links, taking absolute ones as under the root. The last part need not exist.
  std::string resolve(const std::string& path) const;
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

}  // namespace gpuready::os

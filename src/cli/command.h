#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/suggestions.h"
#include "setup/project_search.h"

namespace gpuready::cli {

// A flag ("--json", "--gpu") or, without dashes, the positional arguments. A list may be repeated.
struct Flag {
  std::string name;
  // Not translated, because it also tells completions.cpp what to offer: DIR for folders, FILE for files.
  std::string value_name;
  std::string help;
  std::variant<bool*, std::string*, std::optional<std::string>*, Strings*> destination;
  Suggester suggest;
  // Its heading in --help, if it is not one of the command's main flags.
  std::string group;

  bool is_positional() const { return !name.starts_with('-'); }
  bool is_toggle() const { return std::holds_alternative<bool*>(destination); }
  bool is_list() const { return std::holds_alternative<Strings*>(destination); }
  // Whether its values are another program's command line.
  bool is_command() const { return value_name == "COMMAND"; }
  // Whether the destination holds a value. Not for a std::string.
  bool is_given() const;
  // "-y" and "--yes" for "-y,--yes".
  Strings spellings() const;
  // Not for a toggle.
  void store(const Strings& values) const;
};

std::vector<Flag> in_group(std::string_view group, std::vector<Flag> flags);
std::vector<Flag> join_flags(std::initializer_list<std::vector<Flag>> lists);
// Both return null if there is no such flag.
const Flag* flag_named(const std::vector<Flag>& flags, std::string_view spelling);
const Flag* positional_flag(const std::vector<Flag>& flags);

// One command of the program. Each has a file of its own and is listed in command.cpp.
class Subcommand {
public:
  virtual ~Subcommand() = default;
  virtual std::string name() const = 0;
  virtual std::string help() const = 0;
  virtual std::vector<Flag> flags() = 0;
  // The flags that go with the arguments stored so far.
  virtual std::vector<Flag> applicable_flags() { return flags(); }
  // If not null, receives the words after `--`, unparsed.
  virtual Strings* trailing_command() { return nullptr; }
  // If true, an unreadable GPUREADY_DATA is reported and does not stop the command.
  virtual bool must_run() const { return false; }
  // The exit status. An error is a wrong call or unreadable input, and becomes status 2.
  virtual Result<int> run(const catalog::Catalog& catalog) = 0;

  // The words after the command's name, without the trailing command.
  Strings typed_arguments;
};

// `folder` is the value of --dir.
setup::ProjectSearch project_search(Subcommand& command, const std::optional<std::string>& folder);

using SubcommandPointer = std::unique_ptr<Subcommand>;

SubcommandPointer make_check_command();
SubcommandPointer make_snapshot_command();
SubcommandPointer make_diff_command();
SubcommandPointer make_plan_command();
SubcommandPointer make_setup_command();
SubcommandPointer make_fix_command();
SubcommandPointer make_env_command();
SubcommandPointer make_test_command();
SubcommandPointer make_explain_command();
SubcommandPointer make_run_command();
SubcommandPointer make_inspect_command();
SubcommandPointer make_watch_command();
SubcommandPointer make_fit_command();
SubcommandPointer make_emit_command();
SubcommandPointer make_causes_command();
SubcommandPointer make_completions_command();
SubcommandPointer make_manual_command();

std::vector<SubcommandPointer> all_commands();
// Removes the command's name from `words`. If they start with no name, it is `check`. Null for an unknown
// name.
SubcommandPointer take_command(Strings& words);

int run_program(const Strings& arguments);

}  // namespace gpuready::cli

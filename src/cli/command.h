#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/suggestions.h"
#include "setup/project_search.h"

namespace gpuready::cli {

constexpr std::string_view k_default_command = "check";
constexpr std::string_view k_version_help = "Print the version, and the date of the built-in data";

// A flag ("--json", "--gpu") or, without dashes, the positional arguments. A list may be repeated.
struct Flag {
  std::string name;
  // DIR, FILE, PATH and their like make a shell offer paths: see completions.cpp.
  std::string value_name;
  std::string help;
  std::variant<bool*, std::string*, std::optional<std::string>*, Strings*> destination;
  Suggester suggest;
  // Its heading in --help, if it is not one of the command's main flags.
  std::string group;

  bool is_positional() const { return !name.starts_with('-'); }
  bool is_toggle() const { return std::holds_alternative<bool*>(destination); }
  bool is_list() const { return std::holds_alternative<Strings*>(destination); }
  // "-y" and "--yes" for "-y,--yes".
  Strings spellings() const;
  // Not for a toggle.
  void store(const Strings& values) const;
};

std::vector<Flag> in_group(std::string_view group, std::vector<Flag> flags);

// One command of the program. Each has a file of its own and is listed in command.cpp.
class Subcommand {
public:
  virtual ~Subcommand() = default;
  virtual std::string name() const = 0;
  virtual std::string help() const = 0;
  virtual std::vector<Flag> flags() = 0;
  // Whether one of its flags goes with the arguments that are stored so far.
  virtual bool takes(const Flag& /*flag*/) const { return true; }
  // Where the words after `--` go, untouched, for a command that takes another.
  virtual Strings* trailing_command() { return nullptr; }
  // Whether it goes on with the built-in data when GPUREADY_DATA is unreadable, as a job must.
  virtual bool must_run() const { return false; }
  // The exit status. An error is a wrong call or unreadable input, and becomes status 2.
  virtual Result<int> run(const catalog::Catalog& catalog) = 0;

  // The words after the command's name.
  Strings typed_arguments;
};

// The search for the project of a command whose --dir says `folder`.
setup::ProjectSearch project_search(Subcommand& command, const std::optional<std::string>& folder);

using SubcommandPointer = std::unique_ptr<Subcommand>;

SubcommandPointer make_check_command();
SubcommandPointer make_snapshot_command();
SubcommandPointer make_diff_command();
SubcommandPointer make_plan_command();
SubcommandPointer make_setup_command();
SubcommandPointer make_env_command();
SubcommandPointer make_test_command();
SubcommandPointer make_explain_command();
SubcommandPointer make_run_command();
SubcommandPointer make_watch_command();
SubcommandPointer make_fit_command();
SubcommandPointer make_emit_command();
SubcommandPointer make_causes_command();
SubcommandPointer make_completions_command();
SubcommandPointer make_manual_command();

std::vector<SubcommandPointer> all_commands();

int run_program(const Strings& arguments);

}  // namespace gpuready::cli

#include "cli/command.h"

#include "cli/flag_values.h"
#include "util/ranges.h"

namespace gpuready::cli {

Strings Flag::spellings() const {
  return names_in_list(name);
}

bool Flag::is_given() const {
  if (is_toggle()) {
    return *std::get<bool*>(destination);
  }
  return is_list() ? !std::get<Strings*>(destination)->empty()
                   : std::get<std::optional<std::string>*>(destination)->has_value();
}

void Flag::store(const Strings& values) const {
  if (Strings* const* list = std::get_if<Strings*>(&destination)) {
    **list = values;
  } else if (std::string* const* text = std::get_if<std::string*>(&destination)) {
    **text = values.back();
  } else {
    *std::get<std::optional<std::string>*>(destination) = values.back();
  }
}

std::vector<Flag> in_group(std::string_view group, std::vector<Flag> flags) {
  for (Flag& flag : flags) {
    flag.group = group;
  }
  return flags;
}

std::vector<Flag> join_flags(std::initializer_list<std::vector<Flag>> lists) {
  std::vector<Flag> flags;
  for (const std::vector<Flag>& list : lists) {
    append(flags, list);
  }
  return flags;
}

const Flag* flag_named(const std::vector<Flag>& flags, std::string_view spelling) {
  return first(flags,
               [&](const Flag& flag) { return !flag.is_positional() && has(flag.spellings(), spelling); });
}

const Flag* positional_flag(const std::vector<Flag>& flags) {
  return first(flags, [](const Flag& flag) { return flag.is_positional(); });
}

setup::ProjectSearch project_search(Subcommand& command, const std::optional<std::string>& folder) {
  setup::ProjectSearch search{folder, {command.name()}};
  append(search.command_line, command.typed_arguments);
  if (const Strings* trailing = command.trailing_command(); trailing != nullptr && !trailing->empty()) {
    search.command_line.emplace_back("--");
    append(search.command_line, *trailing);
  }
  return search;
}

std::vector<SubcommandPointer> all_commands() {
  std::vector<SubcommandPointer> commands;
  for (const auto make :
       {make_check_command, make_fix_command, make_plan_command, make_setup_command, make_env_command,
        make_test_command, make_explain_command, make_run_command, make_inspect_command, make_watch_command,
        make_fit_command, make_emit_command, make_snapshot_command, make_diff_command, make_causes_command,
        make_completions_command, make_manual_command}) {
    commands.push_back(make());
  }
  return commands;
}

SubcommandPointer take_command(Strings& words) {
  if (words.empty() || words.front().starts_with('-')) {
    return make_check_command();
  }
  for (SubcommandPointer& command : all_commands()) {
    if (command->name() == words.front()) {
      words.erase(words.begin());
      return std::move(command);
    }
  }
  return nullptr;
}

}  // namespace gpuready::cli

#include "cli/help.h"

#include <unistd.h>

#include "catalog/manual.h"
#include "cli/output.h"
#include "util/message.h"
#include "util/spelling.h"

namespace gpuready::cli {
namespace {

// Help must work whatever GPUREADY_DATA holds.
catalog::ManualKnowledge built_in_manual() {
  return catalog::ManualKnowledge::load({catalog::embedded_data_files()})
      .value_or(catalog::ManualKnowledge());
}

std::string advice_for(const std::string& typed, const Strings& names) {
  const catalog::ManualKnowledge manual = built_in_manual();
  const std::string advice =
      manual.instead.contains(typed) ? manual.instead.at(typed) : did_you_mean(typed, names);
  return advice.empty() ? "" : " " + advice;
}

report::Section examples_of(const std::string& name, std::string_view prefix) {
  catalog::ManualKnowledge manual = built_in_manual();
  report::Section section{"Examples"};
  for (const Strings& example : manual.examples[name]) {
    if (contains(example.front(), prefix)) {
      append(section.drawing, {"# " + example.back(), example.front()});
    }
  }
  return section;
}

std::string flag_label(const Flag& flag) {
  if (flag.is_positional()) {
    return flag.value_name + (flag.is_list() ? "..." : "");
  }
  return join(flag.spellings(), ", ") + (flag.is_toggle() ? "" : " " + flag.value_name);
}

Result<void> print_page(const std::string& summary, const std::string& usage,
                        std::vector<report::Section> sections) {
  const report::TerminalStyle style = style_of(STDOUT_FILENO);
  // A report with nothing but a verdict is a wrapped paragraph.
  return print_output(fmt::format("{}\nUsage: {}\n\n{}",
                                  report::render_terminal({.success = summary + "."}, {.width = style.width}),
                                  usage, report::render_terminal({std::move(sections)}, style)));
}

}  // namespace

Result<void> print_program_help(const std::vector<SubcommandPointer>& commands) {
  const auto row = [](const SubcommandPointer& command) {
    return report::Row{command->name(), command->help()};
  };
  return print_page(
      "gpuready gets an NVIDIA machine ready for training language models, or says why not and how to fix it",
      "gpuready [COMMAND] [FLAG]...",
      {examples_of("gpuready", ""),
       {"Commands", mapped(commands, row)},
       {"Flags", {{"-h, --help", "Print this help"}, {"--version", std::string(k_version_help)}}}});
}

Result<void> print_command_help(Subcommand& command, const Strings& arguments) {
  const std::vector<Flag> flags = command.flags();
  const Flag* positional = first(flags, [](const Flag& flag) { return flag.is_positional(); });
  if (positional != nullptr && !arguments.empty() && !arguments.front().starts_with('-')) {
    positional->store({arguments.front()});
  }
  const std::vector<Flag> taken = filtered(flags, [&](const Flag& flag) { return command.takes(flag); });
  const bool narrowed = taken.size() > 1 && taken.size() < flags.size();
  std::vector<report::Section> sections{
      examples_of(command.name(), narrowed ? lower(arguments.front()) + " " : ""), {"Arguments"}, {"Flags"}};
  for (const Flag& flag : narrowed ? taken : flags) {
    const std::string title = flag.is_positional() ? "Arguments" : flag.group.empty() ? "Flags" : flag.group;
    report::Section* section =
        first(sections, [&](const report::Section& known) { return known.title == title; });
    (section != nullptr ? *section : sections.emplace_back(report::Section{title}))
        .rows.push_back({flag_label(flag), flag.help});
  }
  sections[2].rows.push_back({"-h, --help", "Print this help"});
  const bool is_job = positional != nullptr && positional->value_name == "COMMAND";
  return print_page(command.help(),
                    fmt::format("gpuready {} [FLAG]...{}", command.name(),
                                positional == nullptr ? ""
                                : is_job              ? " -- " + flag_label(*positional)
                                                      : fmt::format(" [{}]", flag_label(*positional))),
                    std::move(sections));
}

std::string unknown_command(const std::string& typed, const std::vector<SubcommandPointer>& commands) {
  const Strings names = mapped(commands, [](const SubcommandPointer& command) { return command->name(); });
  const std::string advice = advice_for(typed, names);
  return fmt::format(
      "'{}' is not a command.{}", typed,
      advice.empty() ? fmt::format(" The commands are {}.", format_list(names, names.size())) : advice);
}

std::optional<std::string> wrong_arguments(Subcommand& command, const Strings& arguments) {
  const std::vector<Flag> flags = command.flags();
  const Flag* positional = first(flags, [](const Flag& flag) { return flag.is_positional(); });
  const std::string see = fmt::format(" See `gpuready {} --help`.", command.name());
  std::size_t plain_words = 0;
  for (std::size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
    const std::string& word = arguments[i];
    const std::string name(split_once(word, "=").first);
    const Flag* flag = first(flags, [&](const Flag& known) { return has(known.spellings(), name); });
    if (!word.starts_with('-') || word == "-") {
      if (++plain_words > (positional == nullptr ? 0 : 1) &&
          (positional == nullptr || !positional->is_list())) {
        return fmt::format("{} does not expect '{}'.{}", command.name(), word,
                           command.trailing_command() != nullptr ? " A job's command goes after --." : see);
      }
    } else if (flag == nullptr && plain_words > 0 && positional->value_name == "COMMAND") {
      return fmt::format(
          "{} has no flag {}. If it is your command's, put -- before the command: gpuready {} -- COMMAND...",
          command.name(), name, command.name());
    } else if (flag == nullptr) {
      Strings names;
      for (const Flag& known : filtered(flags, [](const Flag& each) { return !each.is_positional(); })) {
        append(names, known.spellings());
      }
      const std::string advice = advice_for(name, names);
      return fmt::format("{} has no flag {}.{}", command.name(), name, advice.empty() ? see : advice);
    } else if (!flag->is_toggle() && name == word && ++i == arguments.size()) {
      return fmt::format("{} needs a value: {}. {}.", name, flag->value_name, flag->help);
    }
  }
  return std::nullopt;
}

}  // namespace gpuready::cli

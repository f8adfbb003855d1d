#include "cli/help.h"

#include <unistd.h>

#include "catalog/manual.h"
#include "cli/output.h"
#include "util/spelling.h"

namespace gpuready::cli {
namespace {

// Help must work even if GPUREADY_DATA is unreadable.
catalog::ManualKnowledge built_in_manual() {
  return catalog::ManualKnowledge::load({catalog::embedded_data_files()})
      .value_or(catalog::ManualKnowledge());
}

// The advice for an unknown command or flag: the manual's, else a similar name, else `fallback`.
std::string advice_for(const std::string& typed, const Strings& names, const std::string& fallback) {
  const std::string advice = mapped_or(built_in_manual().instead, typed, did_you_mean(typed, names));
  return advice.empty() ? fallback : advice;
}

// Only the examples whose command line contains `required`.
report::Section examples_section(const std::string& name, std::string_view required) {
  catalog::ManualKnowledge manual = built_in_manual();
  report::Section section{tr("Examples")};
  for (const Strings& example : manual.examples[name]) {
    if (contains(example.front(), required)) {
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

std::string help_page(const std::string& summary, const std::string& usage,
                      std::vector<report::Section> sections) {
  const report::TerminalStyle style = style_of(STDOUT_FILENO);
  // A report that has only a verdict is rendered as a wrapped paragraph.
  return fmt::format(
      "{}\n{}\n\n{}", report::render_terminal({.success = tr("{summary}.", summary)}, {.width = style.width}),
      tr("Usage: gpuready {arguments}", usage), report::render_terminal({std::move(sections)}, style));
}

}  // namespace

Suggestion version_flag() {
  return {"--version", tr("Print the version, and the date of the built-in data")};
}

std::string program_help() {
  const auto row = [](const SubcommandPointer& each) { return report::Row{each->name(), each->help()}; };
  return help_page(
      tr("gpuready gets an NVIDIA machine ready for training language models, or says why not and how to fix "
         "it"),
      "[COMMAND] [FLAG]...",
      {examples_section("gpuready", ""),
       {tr("Commands"), mapped(all_commands(), row)},
       {tr("Flags"),
        {{"-h, --help", tr("Print this help")}, {version_flag().word, version_flag().meaning}}}});
}

std::string command_help(Subcommand& command) {
  const Strings& arguments = command.typed_arguments;
  const std::vector<Flag> flags = command.flags();
  std::string usage = command.name() + " [FLAG]...";
  if (const Flag* positional = positional_flag(flags)) {
    usage +=
        positional->is_command() ? " -- " + flag_label(*positional) : " [" + flag_label(*positional) + "]";
    if (!arguments.front().starts_with('-')) {
      positional->store({arguments.front()});
    }
  }
  const std::vector<Flag> applicable = command.applicable_flags();
  const bool narrowed = applicable.size() > 1 && applicable.size() < flags.size();
  report::Section positionals{tr("Arguments")};
  report::Section main_flags{tr("Flags")};
  std::vector<report::Section> groups;
  for (const Flag& flag : narrowed ? applicable : flags) {
    const report::Row row{flag_label(flag), flag.help};
    if (flag.is_positional()) {
      positionals.rows.push_back(row);
    } else if (flag.group.empty()) {
      main_flags.rows.push_back(row);
    } else if (auto* group =
                   first(groups, [&](const report::Section& each) { return each.title == flag.group; })) {
      group->rows.push_back(row);
    } else {
      groups.push_back({flag.group, {row}});
    }
  }
  main_flags.rows.push_back({"-h, --help", tr("Print this help")});
  const report::Section examples =
      examples_section(command.name(), narrowed ? lower(arguments.front()) + " " : "");
  groups.insert(groups.begin(), {examples, positionals, main_flags});
  return help_page(command.help(), usage, groups);
}

Error unknown_command_error(const std::string& typed) {
  const Strings names = mapped(all_commands(), [](const SubcommandPointer& each) { return each->name(); });
  const std::string all_names = tr("The commands are {names}.", format_list(names, names.size()));
  return {join_sentences({tr("'{word}' is not a command.", typed), advice_for(typed, names, all_names)})};
}

std::optional<Error> argument_error(Subcommand& command) {
  const Strings& arguments = command.typed_arguments;
  const std::vector<Flag> flags = command.flags();
  const Flag* positional = positional_flag(flags);
  const std::string see_help = tr("See `gpuready {command} --help`.", command.name());
  std::size_t plain_words = 0;
  for (std::size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
    const std::string& word = arguments[i];
    const std::string name(split_once(word, "=").first);
    const Flag* flag = flag_named(flags, name);
    if (!word.starts_with('-') || word == "-") {
      if (positional == nullptr || (++plain_words > 1 && !positional->is_list())) {
        return Error{join_sentences(
            {tr("{command} does not expect '{word}'.", command.name(), word),
             command.trailing_command() != nullptr ? tr("A job's command goes after --.") : see_help})};
      }
    } else if (flag == nullptr && plain_words > 0 && positional->is_command()) {
      return Error{
          tr("{command} has no flag {flag}. If it is your command's, put -- before the command: gpuready "
             "{command} -- COMMAND...",
             command.name(), name)};
    } else if (flag == nullptr) {
      Strings names;
      for (const Flag& known : filtered(flags, [](const Flag& each) { return !each.is_positional(); })) {
        append(names, known.spellings());
      }
      return Error{join_sentences(
          {tr("{command} has no flag {flag}.", command.name(), name), advice_for(name, names, see_help)})};
    } else if (!flag->is_toggle() && name == word && ++i == arguments.size()) {
      return Error{tr("{flag} needs a value: {value_name}. {help}.", name, flag->value_name, flag->help)};
    }
  }
  return std::nullopt;
}

}  // namespace gpuready::cli

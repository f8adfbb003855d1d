#include "cli/output.h"
#include "emit/template.h"

namespace gpuready::cli {
namespace {

// Troff would typeset these marks, and a pasted flag or command would then not work.
std::string troff_text(std::string_view text) {
  std::string escaped(text);
  for (const auto& [mark, escape] : {std::pair("\\", "\\e"), {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}}) {
    escaped = replace_all(escaped, mark, escape);
  }
  return (text.starts_with('.') ? "\\&" : "") + escaped;
}

std::string troff_flag(const Flag& flag) {
  const std::string value = fmt::format("\\fI{}\\fR", troff_text(flag.value_name));
  if (flag.is_positional()) {
    return value + (flag.is_list() ? "..." : "");
  }
  return fmt::format("\\fB{}\\fR{}", troff_text(join(flag.spellings(), ", ")),
                     flag.is_toggle() ? "" : " " + value);
}

std::string troff_command(Subcommand& command) {
  // untranslated: troff
  std::string text = fmt::format(".SS gpuready {}\n{}.\n", command.name(), troff_text(command.help()));
  for (const Flag& flag : command.flags()) {
    text += fmt::format(".TP\n{}\n{}.\n", troff_flag(flag), troff_text(flag.help));
  }
  return std::string(trim(text));
}

class ManualCommand final : public Subcommand {
public:
  std::string name() const override { return "manual"; }
  std::string help() const override {
    return tr("Print the man page; to read it: gpuready manual | man -l -");
  }
  std::vector<Flag> flags() override { return {}; }

  Result<int> run(const catalog::Catalog& catalog) override {
    const Strings commands =
        mapped(all_commands(), [](const SubcommandPointer& command) { return troff_command(*command); });
    return print_and_succeed(emit::fill_template(
        catalog.text_of("templates/manual.1.in"),
        {{"version", GPUREADY_VERSION}, {"date", catalog.updated}, {"commands", join(commands, "\n")}}));
  }
};

}  // namespace

SubcommandPointer make_manual_command() {
  return std::make_unique<ManualCommand>();
}

}  // namespace gpuready::cli

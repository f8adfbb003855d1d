// The scripts in data/shells/ list no commands or flags. At each Tab they run `gpuready completions --
// WORDS`, so they work with whichever release is installed, and also offer the user's own data.
#include <set>

#include "cli/flag_values.h"
#include "cli/help.h"
#include "cli/output.h"
#include "util/unicode.h"

namespace gpuready::cli {
namespace {

GPUREADY_ENUM(CompletedShell, bash, zsh, fish)
// The shell itself lists files, folders and programs, because it knows how to quote them.
GPUREADY_ENUM(CompletionKind, words, files, folders, programs)

struct Completion {
  CompletionKind kind = CompletionKind::words;
  Suggestions words;
};

Suggestions starting_with(const Suggestions& all_words, std::string_view typed) {
  std::set<std::string> seen;
  return filtered(all_words, [&](const Suggestion& suggestion) {
    return lower(suggestion.word).starts_with(lower(typed)) && seen.insert(suggestion.word).second;
  });
}

CompletionKind completion_kind(const Flag& flag, std::string_view typed) {
  if (flag.is_command()) {
    return contains(typed, "/") ? CompletionKind::files : CompletionKind::programs;
  }
  if (flag.value_name == "DIR") {
    return CompletionKind::folders;
  }
  const Strings paths{"PATH", "FILE*", "LOG", "SNAPSHOT", "MODEL", "PYTHON", "SITE"};
  return matches_any(paths, flag.value_name) ? CompletionKind::files : CompletionKind::words;
}

// The value begins at `start` in the word that is being typed.
Completion complete_value(const Flag& flag, const std::string& typed, std::size_t start,
                          const catalog::Catalog& catalog) {
  const std::size_t comma = typed.rfind(',');
  const std::string kept = typed.substr(0, comma == std::string::npos ? start : comma + 1);
  Suggestions values = flag.suggest ? flag.suggest(catalog) : Suggestions();
  for (Suggestion& value : values) {
    value.word.insert(0, kept);
  }
  values = starting_with(values, typed);
  return {values.empty() ? completion_kind(flag, typed) : CompletionKind::words, values};
}

// Parses the words before the cursor, and ignores mistakes in them.
class PartialCommandLine {
public:
  PartialCommandLine(Subcommand& command, const Strings& words)
      : m_command(command), m_flags(command.flags()) {
    for (const std::string& word : words) {
      read(word);
    }
  }

  Completion complete(const std::string& typed, const catalog::Catalog& catalog) const {
    if (m_needs_value != nullptr) {
      return complete_value(*m_needs_value, typed, 0, catalog);
    }
    const Flag* positional = positional_flag(m_flags);
    const bool open = positional != nullptr && (positional->is_list() || m_positionals.empty());
    const bool takes_command = positional != nullptr && positional->is_command();
    if (m_after_separator || (takes_command && !m_positionals.empty())) {
      const bool is_program = takes_command && m_positionals.empty();
      return {is_program ? completion_kind(*positional, typed) : CompletionKind::files};
    }
    if (const Flag* flag = flag_named(m_flags, split_once(typed, "=").first);
        flag != nullptr && contains(typed, "=")) {
      return complete_value(*flag, typed, typed.find('=') + 1, catalog);
    }
    if (open && !typed.starts_with('-')) {
      return complete_value(*positional, typed, 0, catalog);
    }
    Suggestions names{{"--help", tr("List the flags")}};
    for (const Flag& flag : m_command.applicable_flags()) {
      if (!flag.is_positional()) {
        names.push_back({flag.spellings().back(), flag.help});
      }
    }
    return {CompletionKind::words, starting_with(names, typed)};
  }

private:
  // Values are stored, because what one flag offers may depend on another.
  void read(const std::string& word) {
    const Flag* flag = flag_named(m_flags, split_once(word, "=").first);
    if (m_after_separator) {
      m_positionals.push_back(word);
    } else if (m_needs_value != nullptr) {
      std::exchange(m_needs_value, nullptr)->store({word});
    } else if (word == "--") {
      m_after_separator = m_command.trailing_command() != nullptr;
    } else if (flag != nullptr && !flag->is_toggle() && contains(word, "=")) {
      flag->store({std::string(split_once(word, "=").second)});
    } else if (flag != nullptr && !flag->is_toggle()) {
      m_needs_value = flag;
    } else if (!word.starts_with('-')) {
      m_positionals.push_back(word);
      if (const Flag* positional = positional_flag(m_flags)) {
        positional->store(m_positionals);
      }
    }
  }

  Subcommand& m_command;
  std::vector<Flag> m_flags;
  const Flag* m_needs_value = nullptr;
  Strings m_positionals;
  bool m_after_separator = false;
};

Completion complete_last_word(Strings words, const catalog::Catalog& catalog) {
  const std::string typed = words.back();
  words.pop_back();
  const bool is_first = words.empty();
  if (is_first && !typed.starts_with('-')) {
    const auto describe = [](const SubcommandPointer& each) {
      return Suggestion{each->name(), each->help()};
    };
    return {CompletionKind::words, starting_with(mapped(all_commands(), describe), typed)};
  }
  const SubcommandPointer command = take_command(words);
  if (!command) {
    return {};
  }
  Completion completion = PartialCommandLine(*command, words).complete(typed, catalog);
  if (is_first) {
    append(completion.words, starting_with({version_flag()}, typed));
  }
  return completion;
}

// The format that the scripts read: the kind on one line, then a line for each word, with a tab before its
// meaning.
std::string format_completion(const Completion& completion) {
  std::string text = fmt::format("{}\n", name_of(completion.kind));
  for (const Suggestion& suggestion : completion.words) {
    if (suggestion.word.find_first_of("\t\n") == std::string::npos) {
      const Strings meaning = mapped(words(suggestion.meaning), [](auto word) { return printable(word); });
      text += fmt::format("{}\t{}\n", printable(suggestion.word), join(meaning, " "));
    }
  }
  return text;
}

class CompletionsCommand final : public Subcommand {
public:
  std::string name() const override { return "completions"; }
  std::string help() const override {
    return tr("Print the script that makes a shell's Tab key complete gpuready");
  }
  Strings* trailing_command() override { return &m_words; }
  bool must_run() const override { return true; }

  std::vector<Flag> flags() override {
    return {
        {"shell", "SHELL", tr("bash, zsh or fish"), &m_shell, suggest_words(value_names(CompletedShell()))}};
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    FlagValues values;
    values.require(m_shell || !m_words.empty(), tr("completions needs a shell: bash, zsh or fish"));
    const auto shell = values.choice<CompletedShell>("completions", m_shell);
    TRY(values.result());
    return print_and_succeed(m_words.empty()
                                 ? catalog.text_of(fmt::format("shells/completion.{}", name_of(*shell)))
                                 : format_completion(complete_last_word(m_words, catalog)));
  }

private:
  std::optional<std::string> m_shell;
  Strings m_words;
};

}  // namespace

SubcommandPointer make_completions_command() {
  return std::make_unique<CompletionsCommand>();
}

}  // namespace gpuready::cli

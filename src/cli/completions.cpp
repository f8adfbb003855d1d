// The shells' scripts in data/shells/ know no command or flag. They ask this program at each Tab, so they
// suit whichever release is installed, and offer the user's own data too.
#include <set>

#include "cli/flag_values.h"
#include "cli/output.h"
#include "util/unicode.h"

namespace gpuready::cli {
namespace {

GPUREADY_ENUM(CompletedShell, bash, zsh, fish)
// All but `words` are left to the shell, which knows how to quote them.
GPUREADY_ENUM(Completable, words, files, folders, programs)

struct NextWord {
  Completable kind = Completable::words;
  Suggestions words;
};

Suggestions starting_with(const Suggestions& all_words, std::string_view typed) {
  std::set<std::string> seen;
  return filtered(all_words, [&](const Suggestion& suggestion) {
    return lower(suggestion.word).starts_with(lower(typed)) && seen.insert(suggestion.word).second;
  });
}

Completable completable_of(const Flag& flag, std::string_view typed) {
  if (flag.value_name == "COMMAND") {
    return contains(typed, "/") ? Completable::files : Completable::programs;
  }
  const Strings paths{"PATH", "FILE*", "LOG", "SNAPSHOT", "MODEL", "PYTHON", "SITE"};
  return flag.value_name == "DIR"              ? Completable::folders
         : matches_any(paths, flag.value_name) ? Completable::files
                                               : Completable::words;
}

// The value begins at `start` in the word that is being typed.
NextWord next_value(const Flag& flag, const std::string& typed, std::size_t start,
                    const catalog::Catalog& catalog) {
  const std::size_t comma = typed.rfind(',');
  const std::string kept = typed.substr(0, comma == std::string::npos ? start : comma + 1);
  Suggestions values = flag.suggest ? flag.suggest(catalog) : Suggestions();
  for (Suggestion& value : values) {
    value.word.insert(0, kept);
  }
  values = starting_with(values, typed);
  return {values.empty() ? completable_of(flag, typed) : Completable::words, values};
}

// Reads an unfinished call, passing over whatever is wrong in it.
class UnfinishedCall {
public:
  UnfinishedCall(Subcommand& command, const Strings& words) : m_command(command), m_flags(command.flags()) {
    for (const std::string& word : words) {
      read(word);
    }
  }

  NextWord next(const std::string& typed, const catalog::Catalog& catalog) const {
    if (m_awaited != nullptr) {
      return next_value(*m_awaited, typed, 0, catalog);
    }
    const Flag* positional = first(m_flags, [](const Flag& flag) { return flag.is_positional(); });
    const bool open = positional != nullptr && (positional->is_list() || m_positionals.empty());
    if (m_trailing || job_has_begun()) {
      const bool program = open && m_positionals.empty() && positional->value_name == "COMMAND";
      return {program ? completable_of(*positional, typed) : Completable::files};
    }
    if (const Flag* flag = named(split_once(typed, "=").first); flag != nullptr && contains(typed, "=")) {
      return next_value(*flag, typed, typed.find('=') + 1, catalog);
    }
    if (open && !typed.starts_with('-')) {
      return next_value(*positional, typed, 0, catalog);
    }
    Suggestions names{{"--help", "List the flags"}};
    for (const Flag& flag : m_flags) {
      if (!flag.is_positional() && m_command.takes(flag)) {
        names.push_back({flag.spellings().back(), flag.help});
      }
    }
    return {Completable::words, starting_with(names, typed)};
  }

private:
  const Flag* named(std::string_view word) const {
    return first(m_flags,
                 [&](const Flag& flag) { return !flag.is_positional() && has(flag.spellings(), word); });
  }

  bool job_has_begun() const {
    return !m_positionals.empty() &&
           any(m_flags, [](const Flag& flag) { return flag.value_name == "COMMAND"; });
  }

  // Values are stored, since what one flag offers may depend on another.
  void read(const std::string& word) {
    const Flag* flag = named(split_once(word, "=").first);
    if (m_trailing) {
      m_positionals.push_back(word);
    } else if (m_awaited != nullptr) {
      std::exchange(m_awaited, nullptr)->store({word});
    } else if (word == "--") {
      m_trailing = m_command.trailing_command() != nullptr;
    } else if (flag != nullptr && !flag->is_toggle() && contains(word, "=")) {
      flag->store({std::string(split_once(word, "=").second)});
    } else if (flag != nullptr && !flag->is_toggle()) {
      m_awaited = flag;
    } else if (!word.starts_with('-')) {
      m_positionals.push_back(word);
      if (const Flag* positional = first(m_flags, [](const Flag& each) { return each.is_positional(); })) {
        positional->store(m_positionals);
      }
    }
  }

  Subcommand& m_command;
  std::vector<Flag> m_flags;
  const Flag* m_awaited = nullptr;
  Strings m_positionals;
  bool m_trailing = false;
};

NextWord next_word(Strings words, const catalog::Catalog& catalog) {
  const std::vector<SubcommandPointer> commands = all_commands();
  const std::string typed = words.back();
  words.pop_back();
  if (words.empty() && !typed.starts_with('-')) {
    const auto describe = [](const SubcommandPointer& each) {
      return Suggestion{each->name(), each->help()};
    };
    return {Completable::words, starting_with(mapped(commands, describe), typed)};
  }
  const bool implied = words.empty() || words.front().starts_with('-');
  const std::string name = implied ? std::string(k_default_command) : words.front();
  const auto* command = first(commands, [&](const SubcommandPointer& each) { return each->name() == name; });
  if (command == nullptr) {
    return {};
  }
  NextWord next =
      UnfinishedCall(**command, {words.begin() + (implied ? 0 : 1), words.end()}).next(typed, catalog);
  if (words.empty()) {
    append(next.words, starting_with({{"--version", std::string(k_version_help)}}, typed));
  }
  return next;
}

class CompletionsCommand final : public Subcommand {
public:
  std::string name() const override { return "completions"; }
  std::string help() const override {
    return "Print the script that makes a shell's Tab key complete gpuready";
  }
  Strings* trailing_command() override { return &m_words; }
  bool must_run() const override { return true; }

  std::vector<Flag> flags() override {
    return {{"shell", "SHELL", "bash, zsh or fish", &m_shell, suggest_words(value_names(CompletedShell()))}};
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    FlagValues values;
    values.require(m_shell || !m_words.empty(), "completions needs a shell: bash, zsh or fish");
    const CompletedShell shell = values.choice("completions", m_shell, CompletedShell::bash);
    return values.result()
        .and_then([&] {
          return print_output(m_words.empty()
                                  ? catalog.text_of(fmt::format("shells/completion.{}", name_of(shell)))
                                  : answer(catalog));
        })
        .map([] { return 0; });
  }

private:
  // What the scripts read: the kind on a line, then a line for each word, with a tab before its meaning.
  std::string answer(const catalog::Catalog& catalog) const {
    const NextWord next = next_word(m_words, catalog);
    std::string text = fmt::format("{}\n", name_of(next.kind));
    for (const Suggestion& suggestion : next.words) {
      if (std::none_of(suggestion.word.begin(), suggestion.word.end(),
                       [](char c) { return c == '\t' || c == '\n'; })) {
        const Strings meaning =
            mapped(words(suggestion.meaning), [](std::string_view word) { return printable(word); });
        text += fmt::format("{}\t{}\n", printable(suggestion.word), join(meaning, " "));
      }
    }
    return text;
  }

  std::optional<std::string> m_shell;
  Strings m_words;
};

}  // namespace

SubcommandPointer make_completions_command() {
  return std::make_unique<CompletionsCommand>();
}

}  // namespace gpuready::cli

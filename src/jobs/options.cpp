#include "jobs/options.h"

#include "util/paths.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::jobs {
namespace {

using ProblemKind = OptionProblem::Kind;

// Each costs a search for the option that was meant.
constexpr std::size_t k_most_problems = 20;

struct OptionSpec {
  Strings names;
  int values = 0;
  bool has_optional_value = false;
  ValueKind kind = ValueKind::text;
  std::string choices;
};

OptionSpec parse_spec(std::string_view text) {
  const std::size_t end = std::min(text.find_first_of("=?"), text.size());
  OptionSpec spec{
      mapped(split(text.substr(0, end), '|'), [](std::string_view name) { return std::string(name); })};
  text.remove_prefix(end);
  spec.has_optional_value = consume_prefix(text, "?");
  while (consume_prefix(text, "=")) {
    ++spec.values;
  }
  if (contains(text, ",")) {
    spec.kind = ValueKind::choice;
    spec.choices = text;
  }
  for (int kind = 0; kind < static_cast<int>(ValueKind::choice); ++kind) {
    if (name_of(static_cast<ValueKind>(kind)) == text) {
      spec.kind = static_cast<ValueKind>(kind);
    }
  }
  return spec;
}

bool is_number(std::string_view text) {
  return !text.empty() && all(text, is_digit);
}

bool has_only(std::string_view text, std::string_view characters) {
  return !text.empty() && is_digit(text.front()) &&
         text.find_first_not_of(characters) == std::string_view::npos;
}

bool is_valid_time(std::string_view text) {
  if (has(Strings{"unlimited", "infinite", "-1"}, lower(text))) {
    return true;
  }
  return has_only(text, "0123456789:-") && split(text, ':').size() <= 3 && split(text, '-').size() <= 2;
}

// Sites name their own resources, so only the slips for "gpu" are known to be wrong.
bool is_valid_resource(std::string_view text) {
  const auto [name, count] = split_once(text, ":");
  const auto [kind, rest] = split_once(count, ":");
  const bool has_count_first =
      name == "gpu" && kind.size() < 3 && is_number(kind) && !rest.empty() && is_letter(rest[0]);
  return !is_number(name) && !has_count_first && name != "gpus" && !text.ends_with(':') &&
         !(text.starts_with("gpu") && count.empty() && name != "gpu" && is_digit(name.back()));
}

// An example of a valid value, unless `text` is one.
std::optional<std::string> example_if_invalid(const OptionSpec& spec, std::string_view text) {
  const auto unless = [](bool is_valid, std::string_view example) {
    return is_valid ? std::nullopt : std::optional(std::string(example));
  };
  const std::string unit = lower(text.substr(leading_digits(text).size()));
  switch (spec.kind) {
    case ValueKind::text:
      break;
    case ValueKind::count:
      return unless(is_number(text) || text == "-1", "4");
    case ValueKind::range:
      return unless(has_only(text, "0123456789:"), "2");
    case ValueKind::processes:
      return unless(
          (is_number(text) && text != "0") || has(Strings{"auto", "cpu", "gpu", "xpu", "npu"}, text), "8");
    case ValueKind::port:
      return unless(is_number(text) && parse_integer(text).value_or(65536) < 65536, "29500");
    case ValueKind::nodes:
      return unless(has_only(text, "0123456789-,:kKmM"), "2");
    case ValueKind::time:
      return unless(is_valid_time(text), "2:30:00");
    case ValueKind::memory:
      return unless(
          unit.size() < text.size() && has(Strings{"", "k", "m", "g", "t", "kb", "mb", "gb", "tb"}, unit),
          "64G");
    case ValueKind::gpus:
      return unless(is_number(text.substr(text.rfind(':') + 1)) || (!text.empty() && is_letter(text.front())),
                    "4");
    case ValueKind::resources:
      return unless(all(split(text, ','), is_valid_resource), "gpu:4");
    case ValueKind::array:
      return unless(has_only(text.substr(text.starts_with('[') ? 1 : 0), "0123456789-,:%]"), "0-9");
    case ValueKind::choice:
      return unless(has(split(spec.choices, ','), text), split(spec.choices, ',').back());
  }
  return std::nullopt;
}

bool looks_like_option(std::string_view word) {
  return word.size() > 1 && word.front() == '-' && !is_digit(word[1]) && word[1] != '.';
}

class OptionParser {
public:
  OptionParser(const Values& words, const Location& location, const Program& program,
               const Knowledge& knowledge)
      : m_words(words), m_location(location), m_program(program), m_knowledge(knowledge) {
    m_specs = mapped(program.options, parse_spec);
    for (const std::string& table : program.tables) {
      append(m_specs, mapped(mapped_or(knowledge.options, table), parse_spec));
    }
  }

  Options parse() {
    for (; m_next < m_words.size() && !m_has_ended; ++m_next) {
      if (m_result.problems.size() > k_most_problems) {
        m_result.is_complete = false;
        break;
      }
      const Value& word = m_words[m_next];
      const Value bare = without_tags(word);
      if (bare == "--") {
        m_has_ended = true;
      } else if (looks_like_option(bare)) {
        read_option(bare);
      } else if (stands_for_options(bare)) {
        const auto name = label_of(bare, Mark::inherited);
        if (m_program.role == Role::srun && name && bare == marked(Mark::inherited, *name)) {
          m_result.assumptions = marked(Mark::assumed, *name);
        } else {
          m_result.is_complete = false;
        }
      } else if (!has_mark(word, Mark::dropped)) {
        break;
      }
    }
    m_result.rest.assign(m_words.begin() + static_cast<std::ptrdiff_t>(m_next), m_words.end());
    return std::move(m_result);
  }

private:
  bool looks_like_command(const Value& word) const {
    const std::string name(file_name(without_tags(word)));
    return name.ends_with(".py") || name.ends_with(".sh") || any(m_knowledge.program, [&](const auto& entry) {
             return any(entry.second.commands, [&](const std::string& command) {
               return matches_pattern(words(command).front(), name);
             });
           });
  }

  // An unknown word is taken for options if a known option or a command follows it.
  bool stands_for_options(const Value& word) const {
    if (!is_open(word) || contains(word, "/") || contains(word, ".") || m_next + 1 == m_words.size()) {
      return false;
    }
    const Value next = without_tags(m_words[m_next + 1]);
    // The word before the remote command is the host.
    if (m_program.role == Role::remote_shell && m_program.operands > 0) {
      return looks_like_option(next) || (is_open(next) && !contains(next, " "));
    }
    if (next.starts_with("--")) {
      return find_exact(normalized(split_once(std::string_view(next).substr(2), "=").first)) != nullptr;
    }
    return looks_like_option(next) || is_open(next) || looks_like_command(next) || next.empty();
  }

  std::string normalized(std::string_view name) const {
    return m_program.accepts_hyphens ? replace_all(name, "-", "_") : std::string(name);
  }

  const OptionSpec* find_exact(std::string_view name) const {
    return first(m_specs, [&](const OptionSpec& spec) { return matches_any(spec.names, name); });
  }

  Strings long_names() const {
    Strings names;
    for (const OptionSpec& spec : m_specs) {
      append(names, filtered(spec.names, [](const std::string& name) { return name.size() > 1; }));
    }
    return names;
  }

  std::vector<const OptionSpec*> abbreviated_by(const std::string& start) const {
    std::vector<const OptionSpec*> specs;
    for (const OptionSpec& spec : m_specs) {
      if (m_program.checks_options &&
          any(spec.names, [&](const std::string& name) { return name.starts_with(start); })) {
        specs.push_back(&spec);
      }
    }
    return specs;
  }

  void read_option(std::string_view word) {
    const auto [typed, value] = split_once(word, "=");
    const bool is_long = typed.starts_with("--") || m_program.syntax == OptionSyntax::words;
    const auto attached = contains(word, "=") ? std::optional(Value(value)) : std::nullopt;
    if (!known(typed) && is_long) {
      m_result.is_complete = false;
      return;
    }
    const std::string name = normalized(typed.substr(typed.starts_with("--") ? 2 : 1));
    const auto candidates = abbreviated_by(name);
    if (!is_long && !(name.size() > 3 && find_exact(name) != nullptr && m_program.checks_options)) {
      read_letters(word.substr(1));
    } else if (const OptionSpec* spec = find_exact(name); spec != nullptr && !is_long) {
      add_problem(ProblemKind::misspelt, {name, std::string(typed)}, "-" + std::string(typed));
      skip_probable_value(attached);
    } else if (spec != nullptr || candidates.size() == 1) {
      read_value(spec != nullptr ? *spec : *candidates.front(), std::string(typed), attached);
    } else {
      auto meant = corrected_name(name, long_names());
      if (!meant && !candidates.empty()) {
        meant = candidates.front()->names.front();
      }
      add_problem(meant ? ProblemKind::misspelt : ProblemKind::unknown, {name, std::string(typed)},
                  "--" + meant.value_or(""));
      skip_probable_value(attached);
    }
  }

  void read_letters(std::string_view letters) {
    for (; !letters.empty(); letters.remove_prefix(1)) {
      const std::string typed = "-" + std::string(letters.substr(0, 1));
      const OptionSpec* spec = find_exact(letters.substr(0, 1));
      std::string_view rest = letters.substr(1);
      if (m_program.syntax == OptionSyntax::argparse) {
        consume_prefix(rest, "=");
      }
      const auto attached = rest.empty() ? std::nullopt : std::optional(Value(rest));
      if (spec == nullptr) {
        m_result.is_complete = m_result.is_complete && known(typed);
        if (known(typed)) {
          add_problem(ProblemKind::unknown, {typed, typed}, "");
        }
        skip_probable_value(attached);
        return;
      }
      if (spec->values > 0 || spec->has_optional_value) {
        read_value(*spec, typed, attached);
        return;
      }
      read_value(*spec, typed, std::nullopt);
    }
  }

  void skip_probable_value(const std::optional<Value>& attached) {
    if (!attached && m_next + 1 < m_words.size() && !looks_like_option(m_words[m_next + 1]) &&
        !looks_like_command(m_words[m_next + 1])) {
      ++m_next;
    }
  }

  void read_value(const OptionSpec& spec, const std::string& typed, const std::optional<Value>& attached) {
    Option option{spec.names.front(), typed, attached.value_or("") + tags_of(m_words[m_next]), m_location,
                  spec.kind};
    if (spec.values == 0 && attached && !spec.has_optional_value) {
      add_problem(ProblemKind::unwanted_value, option, "");
    }
    for (int taken = attached ? 1 : 0; taken < spec.values; ++taken) {
      const bool refuses_options = m_program.syntax == OptionSyntax::argparse;
      if (m_next + 1 == m_words.size() || (refuses_options && looks_like_option(m_words[m_next + 1]) &&
                                           !contains(m_words[m_next + 1], " "))) {
        add_problem(ProblemKind::missing_value, option, "");
        return;
      }
      option.value = (taken > 0 ? option.value + " " : "") + m_words[++m_next];
    }
    const auto text = known(option.value);
    if (spec.values > 0 && text) {
      const auto example = example_if_invalid(spec, *text);
      if (text->empty() && (example || has_mark(option.value, Mark::dropped))) {
        add_problem(ProblemKind::empty_value, option, example.value_or(""));
        option.value = marked(Mark::unknown);
      } else if (example) {
        add_problem(ProblemKind::invalid_value, option, *example);
        option.value = marked(Mark::unknown);
      }
    }
    const bool is_count =
        spec.kind == ValueKind::count || spec.kind == ValueKind::range || spec.kind == ValueKind::processes;
    if (is_count && (has_mark(option.value, Mark::node_list) || has_mark(option.value, Mark::host))) {
      add_problem(ProblemKind::invalid_value, option, "2");
      option.value = marked(Mark::unknown);
    }
    // Python's own options end at -m and -c.
    m_has_ended = m_program.role == Role::python && (option.name == "m" || option.name == "c");
    m_result.given.push_back(std::move(option));
  }

  void add_problem(ProblemKind kind, Option option, std::string hint) {
    option.location = m_location;
    m_result.is_complete =
        m_result.is_complete && (kind == ProblemKind::unknown || kind == ProblemKind::invalid_value);
    // The launchers of MPI differ in their options, and all want a number for a count.
    const bool is_bad_count = m_program.role == Role::mpirun && option.kind == ValueKind::count;
    if (m_program.checks_options || is_bad_count) {
      m_result.problems.push_back({kind, std::move(option), std::move(hint)});
    }
  }

  const Values& m_words;
  const Location& m_location;
  const Program& m_program;
  const Knowledge& m_knowledge;
  std::vector<OptionSpec> m_specs;
  std::size_t m_next = 0;
  bool m_has_ended = false;
  Options m_result;
};

}  // namespace

std::string Option::text() const {
  const std::string shown_value = shown(value);
  const bool is_short = typed.starts_with('-') && !typed.starts_with("--");
  return shown_value.empty() ? typed : typed + (is_short ? " " : "=") + shown_value;
}

const Option* Options::find(std::string_view name) const {
  const auto found =
      std::find_if(given.rbegin(), given.rend(), [&](const Option& option) { return option.name == name; });
  return found == given.rend() ? nullptr : &*found;
}

void Options::extend(const Options& later) {
  append(given, later.given);
  append(problems, later.problems);
  is_complete = is_complete && later.is_complete;
}

Options parse_options(const Values& words, const Location& location, const Program& program,
                      const Knowledge& knowledge) {
  return OptionParser(words, location, program, knowledge).parse();
}

Options parse_script_arguments(const Values& words, const Location& location) {
  Options result;
  bool wants_value = false;
  for (const Value& word : words) {
    const Value bare = without_tags(word);
    const auto [typed, value] = split_once(bare, "=");
    if (bare.starts_with("--") && known(typed)) {
      result.given.push_back({replace_all(typed.substr(2), "-", "_"), std::string(typed),
                              Value(value) + tags_of(word), location});
      wants_value = !contains(bare, "=");
    } else if (std::exchange(wants_value, false) && !looks_like_option(bare)) {
      result.given.back().value += word;
      result.is_complete = result.is_complete && !is_open(word);
    } else if (contains(bare, "=") && contains(typed, ".") && known(typed)) {
      // Hydra's form, as in trainer.devices=4.
      const std::string name(typed.substr(std::min(typed.find_first_not_of('+'), typed.size())));
      result.given.push_back({name, std::string(typed), Value(value) + tags_of(word), location});
    } else if (!has_mark(word, Mark::dropped)) {
      result.rest.push_back(word);
      result.is_complete = result.is_complete && !is_open(word);
    }
  }
  return result;
}

bool is_placeholder(std::string_view text) {
  const std::string small = lower(text);
  const bool has_brackets = text.find_first_of("<>{}@") != std::string_view::npos || text.starts_with("%(");
  const bool is_capitals =
      !text.empty() && all(text, [](char c) { return (c >= 'A' && c <= 'Z') || c == '_'; });
  return has_brackets || is_capitals || contains(text, "__") ||
         (text.starts_with('[') && text.size() > 1 && is_letter(text[1])) ||
         matches_any({"*xx*", "*...*", "*your*", "*todo*", "*fixme*", "hh:mm*", "*path/to*"}, small);
}

}  // namespace gpuready::jobs

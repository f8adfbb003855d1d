// Notes commands that are valid shell, and yet cannot be what their author meant.
#include "jobs/evaluator/shell.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

// An option, or a setting such as trainer.devices=4.
bool is_argument(const std::string& word) {
  const std::string_view name = split_once(word, "=").first;
  if (name.starts_with('-')) {
    return name.size() > 2 ? name.starts_with("--") || is_letter(name[1])
                           : name.size() == 2 && is_letter(name[1]);
  }
  return contains(word, "=") && contains(name, ".") && is_variable_name(replace_all(name, ".", "_"));
}

// `value` follows the word `name`, as in NAME = 4 or NAME =4.
bool starts_assignment(const Value& name, const Value& value) {
  const bool takes_any_text =
      has(Values{"echo", "printf", "print", "test", "expr", "let", "grep", "tr", "cut", "seq", "yes"}, name);
  return is_variable_name(name) && value.starts_with('=') && !value.starts_with("==") && !takes_any_text;
}

// An input method or a web page leaves these where a space was meant. Inside a word, one may be in a file's
// name.
bool has_wide_space(const formats::shell::Word& word) {
  return any(word.parts, [](const formats::shell::WordPart& part) {
    return part.kind == formats::shell::WordPart::Kind::literal && !part.quoted &&
           any(Strings{"\u3000", "\u00a0"}, [&](const std::string& space) {
             return part.text.starts_with(space) || part.text.ends_with(space) ||
                    contains(part.text, space + "-");
           });
  });
}

}  // namespace

void Shell::note_slips(const Command& command, const Values& words) {
  if (words.empty()) {
    return;
  }
  const std::string name = without_tags(words.front());
  if (name == "[" || name == "test") {
    for (const Word& word : command.words) {
      note_tested(word);
    }
  }
  const auto& parts = command.words.front().parts;
  const std::size_t named_at = name == "export" ? 1 : 0;
  const auto& assignments = named_at == 1 ? command.declarations : command.assignments;
  const bool ends_in_empty_value =
      !assignments.empty() && !assignments.back().is_array && assignments.back().values.front().parts.empty();
  const bool is_command = m_state.functions.contains(name) || name.ends_with(".sh") || name.starts_with("./");
  const auto unexported = label_of(words.front(), Mark::unexported);
  if (name != "echo" && name != "printf" && any(command.words, has_wide_space)) {
    note(Incident::Kind::wide_space, "");
  } else if (unexported && has_mark(words.front(), Mark::dropped)) {
    // An empty prefix, such as a profiler, leaves a command that still works.
    const Values rest = without_dropped(words);
    if (rest.empty() || without_tags(rest.front()).ends_with(".py")) {
      note(Incident::Kind::unexported_command, *unexported);
    }
  } else if (is_argument(name)) {
    note(Incident::Kind::lost_arguments, shown(split_once(name, "=").first));
  } else if (words.size() > named_at + 1 && !is_command &&
             starts_assignment(words[named_at], words[named_at + 1])) {
    note(Incident::Kind::spaced_assignment, words[named_at]);
    set_variable(words[named_at], {marked(Mark::unknown)});
    m_state.variables[words[named_at]].is_exported = true;
  } else if (ends_in_empty_value && words.size() == named_at + 1 && !is_command &&
             !has_mark(words.back(), Mark::dropped) && !is_open(words.back()) &&
             (!is_variable_name(words.back()) || (named_at == 0 && parts.front().quoted))) {
    note(Incident::Kind::spaced_value, assignments.back().name);
    m_log.optional_names.insert(assignments.back().name);
  } else if (named_at == 0 && !assignments.empty() && !assignments.back().is_array &&
             assignments.back().values.front().bare_text().starts_with("--") && !name.empty() &&
             is_digit(name.front())) {
    note(Incident::Kind::unquoted_value, assignments.back().name);
    m_log.optional_names.insert(assignments.back().name);
  } else if (name == "[" ? without_tags(words.back()) != "]" && words.back().ends_with(']')
                         : name.starts_with('[') && words.size() > 2 && words[1].starts_with('-')) {
    note(Incident::Kind::unspaced_test, "");
  } else if (name.ends_with("/bin/activate")) {
    note(Incident::Kind::unsourced_file, "activate");
  } else if (name == "accelerate" && words.size() > 1 &&
             ((words[1].starts_with("--") && words.size() > 2) || words[1].ends_with(".py"))) {
    note(Incident::Kind::missing_launch, "");
  } else if (parts.size() > 1 && parts[0].kind == WordPart::Kind::parameter && !parts[0].quoted &&
             parts[1].kind == WordPart::Kind::literal && parts[1].text.starts_with('=')) {
    note(Incident::Kind::dollar_assignment, parts[0].text);
    m_log.optional_names.insert(parts[0].text);
  }
}

void Shell::note_tested(const Word& word) {
  for (const WordPart& part : word.parts) {
    if (part.kind == WordPart::Kind::parameter) {
      m_log.optional_names.insert(part.text);
    }
  }
}

void Shell::note_use(const std::string& name) {
  const bool may_be_guarded =
      m_is_conditional && (name.starts_with("SLURM") || name.starts_with("PBS_") || name.starts_with("SGE_"));
  if (!may_be_guarded && m_log.rehearsals == 0 && is_variable_name(name) &&
      !m_state.variables.contains(name)) {
    m_log.missing_names.emplace(name, here());
  }
}

}  // namespace gpuready::jobs

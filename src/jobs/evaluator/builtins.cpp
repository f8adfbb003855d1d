#include "jobs/evaluator/shell.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Status = Outcome::Status;

Values without_options(const Values& arguments) {
  return filtered(arguments, [](const Value& word) { return !word.starts_with('-'); });
}

bool has_flag(const Values& arguments, char letter) {
  return any(arguments, [&](const Value& word) {
    return word.starts_with('-') && !word.starts_with("--") && has(word, letter);
  });
}

}  // namespace

std::optional<Outcome> Shell::run_builtin(const std::string& name, const Values& arguments) {
  static const std::map<std::string, Outcome (Shell::*)(const Values&)> k_members{
      {"set", &Shell::set_options},     {"shift", &Shell::shift},    {"cd", &Shell::change_folder},
      {"pushd", &Shell::change_folder}, {"source", &Shell::source},  {".", &Shell::source},
      {"eval", &Shell::evaluate},       {"read", &Shell::read_line}, {"mapfile", &Shell::read_lines},
      {"readarray", &Shell::read_lines}};
  static const std::map<std::string, State::Flow> k_jumps{{"exit", State::Flow::exited},
                                                          {"return", State::Flow::returning},
                                                          {"break", State::Flow::breaking},
                                                          {"continue", State::Flow::continuing}};
  if (const auto* member = find_mapped(k_members, name)) {
    return (this->**member)(arguments);
  }
  if (const State::Flow* flow = find_mapped(k_jumps, name)) {
    m_state.flow = *flow;
    if (name == "exit" && !arguments.empty() && known_integer(arguments.front()).value_or(0) != 0) {
      m_state.failed_at = here();
    }
    return Outcome{arguments.empty() || arguments.front() == "0" ? Status::success : Status::unknown};
  }
  if (name == "[" || name == "test") {
    const bool has_bracket = name == "[" && !arguments.empty();
    return evaluate_test({arguments.begin(), arguments.end() - (has_bracket ? 1 : 0)}, TestSyntax::command);
  }
  if (name == "true" || name == ":" || name == "false") {
    return Outcome::of(name != "false");
  }
  if (name == "unset") {
    for (const Value& variable : has_flag(arguments, 'f') ? Values() : without_options(arguments)) {
      m_state.variables[variable] = {.origin = here()};
    }
  } else if (name == "let") {
    for (const Value& expression : arguments) {
      calculate(expression);
    }
  } else if (name == "popd") {
    return change_folder({"-"});
  } else if (name == "pwd") {
    m_output += m_state.folder + "\n";
  } else if ((name == "getopts" || (name == "printf" && has(arguments, "-v"))) && arguments.size() > 1) {
    set_variable(arguments[1], {marked(Mark::unknown)});
    return Outcome{Status::unknown};
  } else {
    return std::nullopt;
  }
  return Outcome{Status::presumed};
}

Outcome Shell::declare(const Values& words, const std::vector<formats::shell::Assignment>& declarations) {
  const Values arguments(words.begin() + 1, words.end());
  const bool exports = words.front() == "export" || has_flag(arguments, 'x');
  const bool is_local = !m_locals.empty() && words.front() != "export" && words.front() != "readonly" &&
                        !has_flag(arguments, 'g');
  const auto declare_one = [&](const std::string& name, const std::function<void()>& set) {
    if (is_local) {
      save(name, m_locals.back());
    }
    set();
    Variable& variable = m_state.variables[name];
    // The attributes for case, integers and references change later assignments too.
    variable.is_opaque =
        variable.is_opaque ||
        any(std::string_view("iluA"), [&](char flag) { return has_flag(arguments, flag); }) ||
        (!exports && has_flag(arguments, 'n'));
    if (exports) {
      variable.is_exported = !has_flag(arguments, 'n');
      m_log.exported_names.insert(name);
    }
  };
  for (const formats::shell::Assignment& declaration : declarations) {
    declare_one(declaration.name, [&] { assign(declaration); });
  }
  for (const Value& word : has_flag(arguments, 'f') ? Values() : without_options(arguments)) {
    const std::string name = known(split_once(word, "=").first).value_or("");
    if (!is_variable_name(name)) {
      m_state.has_unread_settings = m_state.has_unread_settings || is_open(word);
      continue;
    }
    declare_one(name, [&] {
      if (contains(word, "=")) {
        set_variable(name, {Value(split_once(word, "=").second)});
      } else if (is_local) {
        m_state.variables[name] = {};
      } else if (!m_state.variables.contains(name)) {
        m_state.variables[name] = exports ? Variable{{m_state.value_of(name)}} : Variable();
      }
    });
  }
  return {};
}

Outcome Shell::set_options(const Values& arguments) {
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    const bool is_option = word->starts_with('-') || word->starts_with('+');
    if (*word == "--" || !is_option) {
      m_state.arguments = word_list({word + (is_option ? 1 : 0), arguments.end()});
      break;
    }
    const bool turns_on = word->starts_with('-');
    bool names_export = has(*word, 'a');
    if (word->ends_with('o') && word + 1 != arguments.end()) {
      names_export = *++word == "allexport" || names_export;
    }
    if (names_export) {
      m_state.exports_all = turns_on;
    }
  }
  return {};
}

Outcome Shell::shift(const Values& arguments) {
  Variable& list = m_state.arguments;
  auto count = arguments.empty() ? 1 : known_integer(arguments.front());
  if (!count) {
    list = word_list({marked(Mark::unknown)});
  }
  for (; count > 0 && !list.elements.empty(); --*count) {
    if (is_open(list.elements.front())) {
      list = word_list({marked(Mark::unknown)});
      break;
    }
    list.elements.erase(list.elements.begin());
  }
  return {Status::presumed};
}

Outcome Shell::change_folder(const Values& arguments) {
  const Values folders = without_options(arguments);
  Value folder = folders.empty() ? m_state.value_of("HOME") : folders.front();
  if (has(arguments, "-")) {
    folder = m_state.value_of("OLDPWD");
  } else if (!is_open(folder)) {
    folder = normal_path(join_path(without_tags(m_state.folder), without_tags(folder))) + tags_of(folder);
  }
  m_state.variables["OLDPWD"] = Variable::exported(std::exchange(m_state.folder, folder));
  return {Status::presumed};
}

Outcome Shell::source(const Values& arguments) {
  if (arguments.empty()) {
    return {Status::failure};
  }
  if (has_mark(arguments.front(), Mark::script_copy)) {
    note(Incident::Kind::copy_path, shown(file_name(arguments.front())));
  }
  // conda's script takes the environment's name.
  if (arguments.size() > 1 && file_name(without_tags(arguments.front())) == "activate") {
    return dispatch({"conda", "activate", arguments[1]});
  }
  if (const auto file = m_world.file_to_source(arguments.front(), here(), m_state)) {
    std::optional<Override<Variable>> own_arguments;
    if (arguments.size() > 1) {
      own_arguments.emplace(m_state.arguments, word_list({arguments.begin() + 1, arguments.end()}));
    }
    const Override tags(m_branch_tags, file->tags.empty() ? m_branch_tags : file->tags);
    run_text(file->content);
    if (m_state.flow == State::Flow::returning) {
      m_state.flow = State::Flow::normal;
    }
  }
  return {Status::presumed};
}

Outcome Shell::evaluate(const Values& arguments) {
  const Value text = join(arguments, " ");
  const auto parts = words(text);
  if (parts.size() == 1 && is_open(text) && !contains(text, "=")) {
    m_state.has_unread_settings = true;
  }
  return run_text({text, {here(), false}});
}

Outcome Shell::read_line(const Values& arguments) {
  const Value line = m_input ? Value(split_once(m_input->text, "\n").first) : marked(Mark::unknown);
  const bool is_known = !is_open(line) && !any(std::string_view("dnNptu"),
                                               [&](char flag) { return has_flag(arguments, flag); });
  const bool has_line = !m_input || !m_input->text.empty();
  if (m_input && !is_open(line)) {
    m_input->text = Value(split_once(m_input->text, "\n").second);
  }
  const Values names = filtered(arguments, [](const Value& word) { return is_variable_name(word); });
  Values fields;
  const WordPart text{.kind = WordPart::Kind::parameter, .text = "REPLY"};
  set_variable("REPLY", {is_known ? line : marked(Mark::unknown)});
  expand_fields({{text}}, fields);
  fields = without_dropped(fields);
  if (has_flag(arguments, 'a') && !names.empty()) {
    set_variable(names.back(), fields, !is_known);
  } else if (names.size() == 1 && is_known) {
    set_variable(names.front(), {Value(trim(line))});
  } else {
    for (std::size_t i = 0; i < names.size(); ++i) {
      set_variable(names[i], {is_known && fields.size() == names.size() ? fields[i] : marked(Mark::unknown)});
    }
  }
  return Outcome::of(is_known ? std::optional(has_line) : std::nullopt);
}

Outcome Shell::read_lines(const Values& arguments) {
  const Values names = without_options(arguments);
  const bool is_plain = m_input && arguments.size() == 2 && arguments.front() == "-t";
  const Value text = is_plain ? m_input->text : marked(Mark::unknown);
  set_variable(names.empty() ? "MAPFILE" : names.back(),
               mapped(lines(text), [](std::string_view line) { return Value(line); }), is_open(text));
  return {};
}

}  // namespace gpuready::jobs

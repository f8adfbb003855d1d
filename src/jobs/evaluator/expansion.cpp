#include "jobs/evaluator/arithmetic.h"
#include "jobs/evaluator/patterns.h"
#include "jobs/evaluator/shell.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using formats::shell::WordPart;

// A longer value becomes unknown.
constexpr std::size_t k_longest_value = 1 << 17;
constexpr std::size_t k_most_elements = 10'000;

// "@" or "*" if the parameter stands for all elements, else empty.
std::string_view list_symbol(const WordPart& part) {
  const std::string_view symbol = part.subscript.empty() ? part.text : part.subscript.front().bare_text();
  return symbol == "@" || symbol == "*" ? symbol : "";
}

// How many leading elements are certainly at their index.
std::size_t fixed_length(const Variable& variable) {
  const Values& elements = variable.elements;
  return variable.has_open_length ? std::find_if(elements.begin(), elements.end(), is_open) - elements.begin()
                                  : elements.size();
}

// Builds the words of a command from text that is quoted or not.
class FieldSplitter {
public:
  FieldSplitter(Values& fields, std::string separators)
      : m_fields(fields), m_separators(std::move(separators)) {}

  void add_whole(std::string_view text) {
    m_field += text;
    m_is_kept = true;
  }

  void add_split(std::string_view text) {
    for (const char c : text) {
      if (has(m_separators, c)) {
        finish();
      } else {
        m_field += c;
      }
    }
  }

  void finish() {
    if (m_is_kept || !m_field.empty()) {
      const bool is_dropped = !m_is_kept && is_empty(m_field) == true;
      m_fields.push_back(is_dropped ? m_field + marked(Mark::dropped) : m_field);
    }
    m_field.clear();
    m_is_kept = false;
  }

private:
  Values& m_fields;
  std::string m_separators;
  Value m_field;
  bool m_is_kept = false;
};

}  // namespace

Values Shell::expand_words(const std::vector<Word>& words) {
  Values fields;
  for (const Word& word : words) {
    if (const std::string text(word.bare_text()); contains(text, "{") && !text.starts_with('~')) {
      append(fields, expand_braces(text).value_or(Values{marked(Mark::unknown)}));
    } else {
      expand_fields(word, fields);
    }
  }
  m_log.work_left -= static_cast<std::int64_t>(fields.size());
  return fields;
}

void Shell::expand_fields(const Word& word, Values& fields) {
  std::string separators = " \t\n";
  if (const Variable* chosen = find_mapped(m_state.variables, "IFS");
      chosen != nullptr && !chosen->elements.empty()) {
    separators = known(chosen->elements.front()).value_or(separators);
    // These would cut marks apart.
    std::erase_if(separators, [](char c) { return is_alphanumeric(c) || c == '_'; });
  }
  FieldSplitter splitter(fields, separators);
  for (const WordPart& part : word.parts) {
    Values values = expand_part(part);
    if (&part == &word.parts.front() && !part.quoted && part.text.starts_with("~/")) {
      values = {m_state.value_of("HOME") + part.text.substr(1)};
    }
    for (const Value& value : values) {
      if (&value != &values.front()) {
        splitter.finish();
      }
      if (part.quoted || (part.kind == WordPart::Kind::literal && is_empty(value) != true)) {
        splitter.add_whole(value);
      } else {
        splitter.add_split(value);
      }
    }
  }
  splitter.finish();
}

Value Shell::expand_text(const Word& word) {
  Value text;
  for (const WordPart& part : word.parts) {
    if (&part == &word.parts.front() && !part.quoted && part.text.starts_with("~/")) {
      text = m_state.value_of("HOME") + part.text.substr(1);
    } else {
      text += join(expand_part(part), " ");
    }
  }
  return text.size() > k_longest_value ? marked(Mark::unknown) : text;
}

Value Shell::expand_pattern(const Word& word) {
  Value pattern;
  for (const WordPart& part : word.parts) {
    for (const char c : join(expand_part(part), " ")) {
      if (part.quoted && contains("*?[\\", {&c, 1})) {
        pattern += '\\';
      }
      pattern += c;
    }
  }
  return pattern;
}

// Several values only for a list such as "$@".
Values Shell::expand_part(const WordPart& part) {
  if (m_log.is_exhausted()) {
    return {marked(Mark::unknown)};
  }
  Values values;
  if (part.kind == WordPart::Kind::literal) {
    values = {part.text};
  } else if (part.kind == WordPart::Kind::parameter) {
    values = expand_parameter(part);
  } else if (part.kind == WordPart::Kind::arithmetic) {
    values = {calculate(expand_text(part.operands.front()))};
  } else if (part.kind == WordPart::Kind::placeholder) {
    values = {marked(Mark::unknown)};
  } else {
    Value printed = captured([&] { return in_subshell([&] { return run_block(part.body); }); });
    if (part.kind == WordPart::Kind::process) {
      values = {"/dev/fd/63"};
      m_world.write(values.front(), {printed, {here(), false}}, m_state);
    } else {
      values = {printed.erase(printed.find_last_not_of('\n') + 1)};
    }
  }
  for (const Value& value : values) {
    m_log.work_left -= 1 + static_cast<std::int64_t>(value.size() / 16);
  }
  return values;
}

Variable Shell::look_up(const std::string& name) {
  m_log.read_names.insert(name);
  const Variable& arguments = m_state.arguments;
  if (name == "@" || name == "*") {
    return arguments;
  }
  if (name == "#") {
    return {{arguments.has_open_length ? marked(Mark::unknown) : std::to_string(arguments.elements.size())}};
  }
  if (name == "0" || name == "PWD") {
    return {{name == "0" ? m_state.script_name : m_state.folder}};
  }
  if (const auto position = parse_integer(name); position > 0) {
    if (static_cast<std::size_t>(*position) <= fixed_length(arguments)) {
      return {{arguments.elements[*position - 1]}};
    }
    return arguments.has_open_length ? Variable{{marked(Mark::inherited, name)}} : Variable();
  }
  if (name == "RANDOM" || name == "$") {
    return {{marked(m_state.is_task ? Mark::random : Mark::word, name)}};
  }
  if (const Variable* variable = find_mapped(m_state.variables, name)) {
    return *variable;
  }
  if (name == "BASH_SOURCE") {
    return {
        {m_source.start.file +
         tags_of(m_source.start.file == without_tags(m_state.script_name) ? m_state.script_name : Value())}};
  }
  return {{is_variable_name(name) ? m_state.value_of(name) : marked(Mark::unknown)}, true};
}

// The elements that a parameter and its subscript name.
Variable Shell::select_elements(const WordPart& part) {
  Variable variable = look_up(part.text);
  if (part.prefix == "!") {
    const auto name = variable.elements.size() == 1 ? known(variable.elements.front()) : std::nullopt;
    variable = name && part.subscript.empty() ? look_up(*name) : word_list({marked(Mark::unknown)});
  }
  if (variable.is_opaque) {
    return word_list({marked(Mark::unknown, part.text)});
  }
  if (!list_symbol(part).empty()) {
    return variable;
  }
  const auto size = static_cast<std::int64_t>(variable.elements.size());
  // After ARGS="${ARGS[@]} more", the first element holds all the arguments.
  if (part.subscript.empty() && part.prefix.empty() && size > 1 &&
      variable.elements.front().starts_with("--") && !contains(variable.elements.front(), " ") &&
      !m_log.optional_names.contains(part.text)) {
    note(Incident::Kind::first_element, part.text);
    return word_list({marked(Mark::unknown, part.text)});
  }
  const Value subscript = part.subscript.empty() ? "0" : calculate(expand_text(part.subscript.front()));
  auto index = known_integer(subscript);
  if (index && *index < 0) {
    index = variable.has_open_length ? std::nullopt : std::optional(*index + size);
  }
  if (index != 0 && size == 1 && !variable.has_open_length && contains(variable.elements.front(), "\n") &&
      has_mark(variable.elements.front(), Mark::host)) {
    note(Incident::Kind::unsplit_list, part.text);
    index.reset();
  }
  if (!index ||
      (*index > 0 && variable.has_open_length && std::cmp_greater_equal(*index, fixed_length(variable)))) {
    variable.elements = {named(derived_from(subscript), part.text)};
  } else if (*index >= 0 && *index < size) {
    variable.elements = {tagged(variable.elements[*index], tags_of(subscript))};
  } else {
    variable.elements.clear();
  }
  variable.has_open_length = false;
  return variable;
}

Values Shell::expand_parameter(const WordPart& part) {
  const Variable variable = select_elements(part);
  const std::string& operation = part.operation;
  const bool is_list = !list_symbol(part).empty();
  Values values = variable.elements;
  if (part.prefix == "#") {
    const auto text = known(join(values, ""));
    if (is_list ? variable.has_open_length : !text) {
      return {marked(Mark::unknown)};
    }
    return {std::to_string(is_list ? values.size() : text->size()) + tags_of(join(values, ""))};
  }
  if (!operation.empty() && contains("-=+?", {&operation.back(), 1})) {
    m_log.optional_names.insert(part.text);
    return choose_default(part, variable);
  }
  note_use(part.text);
  if (operation == ":") {
    values = slice(part, variable);
  } else if (!operation.empty()) {
    const Value pattern = expand_pattern(part.operands.front());
    const Value replacement = part.operands.size() > 1 ? expand_text(part.operands[1]) : "";
    values = mapped(values, [&](const Value& value) {
      m_log.work_left -= static_cast<std::int64_t>(value.size());
      return m_log.is_exhausted() ? marked(Mark::unknown) : edit_text(value, operation, pattern, replacement);
    });
  }
  if (list_symbol(part) == "*" && part.quoted) {
    const Value separators = m_state.variables.contains("IFS") ? m_state.value_of("IFS") : " ";
    return {join(values, known(separators).value_or(" ").substr(0, 1))};
  }
  if (!is_list && values.empty()) {
    const bool is_plain = is_variable_name(part.text) && part.subscript.empty();
    return {marked(is_plain ? (variable.was_left_behind ? Mark::unexported : Mark::unset) : Mark::blank,
                   part.text)};
  }
  if (!is_list && values.front().empty()) {
    return {marked(Mark::blank, part.text)};
  }
  return values;
}

// ${name:-default} and its kin.
Values Shell::choose_default(const WordPart& part, const Variable& variable) {
  const char operation = part.operation.back();
  const Value value = join(variable.elements, " ");
  std::optional<bool> is_missing = is_empty(value);
  if (!part.operation.starts_with(':') && is_missing) {
    is_missing = variable.elements.empty();
  }
  if (operation == '?') {
    return {value};
  }
  // The job is judged as if it were submitted from this shell, without arguments.
  Value tags = label_of(value, Mark::assumed) ? tags_of(value) : "";
  if (const auto name = label_of(value, Mark::inherited); name && value == marked(Mark::inherited, *name)) {
    is_missing = true;
    tags = marked(Mark::assumed, *name);
  }
  if (!is_missing) {
    return {named(derived_from(value), part.text)};
  }
  if (operation == '+') {
    return {*is_missing ? tags : expand_text(part.operands.front())};
  }
  if (!*is_missing) {
    return variable.elements;
  }
  if (variable.elements.empty() && !variable.was_left_behind && is_variable_name(part.text)) {
    tags += marked(Mark::unset, part.text);
  }
  const Value fallback = tagged(expand_text(part.operands.front()), tags);
  if (operation == '=') {
    set_variable(part.text, {fallback});
  }
  return {fallback};
}

// ${name:offset:length}.
Values Shell::slice(const WordPart& part, const Variable& variable) {
  const Value whole = join(variable.elements, "");
  const bool is_list = !list_symbol(part).empty();
  const auto text = known(whole);
  auto offset = known_integer(calculate(expand_text(part.operands.front())));
  const auto size = static_cast<std::int64_t>(is_list ? variable.elements.size() : text.value_or("").size());
  const auto length =
      part.operands.size() > 1 ? known_integer(calculate(expand_text(part.operands[1]))) : size;
  if (offset && is_list && part.subscript.empty()) {
    offset = *offset > 0 ? std::optional(*offset - 1) : std::nullopt;
  }
  if (!offset || !length || *length < 0 || *offset < -size || (is_list ? variable.has_open_length : !text)) {
    return {derived_from(whole)};
  }
  const std::int64_t start = *offset < 0 ? size + *offset : std::min(*offset, size);
  const std::int64_t count = std::min(*length, size - start);
  if (is_list) {
    return {variable.elements.begin() + start, variable.elements.begin() + start + count};
  }
  return {tagged(text->substr(start, count), tags_of(whole))};
}

Value Shell::calculate(const Value& expression) {
  const auto get = [&](const std::string& name) {
    note_use(name);
    const Variable variable = look_up(name);
    return variable.elements.empty() ? m_state.value_of(name) : variable.elements.front();
  };
  return evaluate_arithmetic(expression, {get, [&](const std::string& name, Value value) {
                                            set_variable(name, {std::move(value)});
                                          }});
}

void Shell::assign(const formats::shell::Assignment& assignment) {
  const std::string& name = assignment.name;
  Variable old = mapped_or(m_state.variables, name);
  if (assignment.is_array) {
    Variable list = word_list(without_dropped(expand_words(assignment.values)));
    const auto is_unpredictable = [](const Value& word) {
      return word.starts_with('[') || contains(word, "*");
    };
    if (any(list.elements, is_unpredictable)) {
      list = word_list({marked(Mark::unknown)});
    }
    if (!assignment.appends) {
      old = {};
    }
    // The elements that were there do not depend on this branch.
    append(old.elements,
           mapped(list.elements, [&](const Value& each) { return tagged(each, m_branch_tags); }));
    const Override tags(m_branch_tags, Value());
    set_variable(name, std::move(old.elements), old.has_open_length || list.has_open_length);
    return;
  }
  const Value value = expand_text(assignment.values.front());
  const auto index = assignment.subscript ? known_integer(calculate(expand_text(*assignment.subscript))) : 0;
  if (!index || *index < 0 || std::cmp_greater(*index, old.elements.size()) ||
      (*index > 0 && old.has_open_length)) {
    set_variable(name, {marked(Mark::unknown)}, true);
    return;
  }
  old.elements.resize(std::max<std::size_t>(old.elements.size(), *index + 1));
  Value& element = old.elements[*index];
  element = assignment.appends ? element + value : value;
  const bool has_open_length = old.has_open_length && old.elements.size() > 1;
  set_variable(name, std::move(old.elements), has_open_length);
}

void Shell::set_variable(const std::string& name, Values elements, bool has_open_length) {
  if (elements.size() > k_most_elements) {
    elements = {marked(Mark::unknown)};
    has_open_length = true;
  }
  Variable& variable = m_state.variables[name];
  variable.elements = mapped(elements, [&](const Value& element) {
    m_log.work_left -= 1 + static_cast<std::int64_t>(element.size() / 16);
    return tagged(named(element, name), m_branch_tags);
  });
  variable.has_open_length = has_open_length;
  variable.is_exported = variable.is_exported || m_state.exports_all;
  variable.was_left_behind = false;
  variable.origin = here();
  m_log.assigned_names.emplace(name, here());
  if (variable.is_exported) {
    m_log.exported_names.insert(name);
  }
}

void Shell::save(const std::string& name, SavedVariables& saved) const {
  const Variable* variable = find_mapped(m_state.variables, name);
  saved.emplace(name, variable != nullptr ? std::optional(*variable) : std::nullopt);
}

void Shell::restore(const SavedVariables& saved) {
  for (const auto& [name, variable] : saved) {
    if (variable) {
      m_state.variables[name] = *variable;
    } else {
      m_state.variables.erase(name);
    }
  }
}

}  // namespace gpuready::jobs

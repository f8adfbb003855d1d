#include "jobs/evaluator/text_tools.h"

#include "jobs/evaluator/arithmetic.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

struct ToolCall {
  Values arguments;
  std::string options;  // the arguments that are not files, joined, as in "-n1"
  Value input;
  Value folder;
};

// Nothing for a use that is not modelled.
using Printed = std::optional<Value>;

Values lines_of(const Value& text) {
  return mapped(lines(text), [](std::string_view line) { return Value(line); });
}

Value as_lines(const Values& items) {
  return items.empty() ? "" : join(items, "\n") + "\n";
}

Printed first_lines(const Value& input, std::optional<std::int64_t> count) {
  Values items = lines_of(input);
  if (!count || *count < 0) {
    return std::nullopt;
  }
  items.resize(std::min<std::size_t>(items.size(), *count));
  return as_lines(items);
}

std::optional<std::int64_t> line_count_option(std::string_view options) {
  if (consume_prefix(options, "-n") || consume_prefix(options, "--lines=") || consume_prefix(options, "-")) {
    return options == leading_digits(options) ? parse_integer(options) : std::nullopt;
  }
  return std::nullopt;
}

Printed echo_tool(const ToolCall& call) {
  const bool has_option = !call.arguments.empty() && has(Values{"-n", "-e"}, call.arguments.front());
  const Value text = join({call.arguments.begin() + (has_option ? 1 : 0), call.arguments.end()}, " ");
  if (has_option && call.arguments.front() == "-n") {
    return text;
  }
  return (has_option ? replace_all(text, "\\n", "\n") : text) + "\n";
}

Printed printf_tool(const ToolCall& call) {
  if (call.arguments.empty()) {
    return std::nullopt;
  }
  const Value format = replace_all(replace_all(call.arguments.front(), "\\n", "\n"), "%d", "%s");
  if (replace_all(format, "%s", "").find_first_of("%\\") != Value::npos) {
    return std::nullopt;
  }
  Value text;
  std::size_t next = 1;
  do {
    std::string_view rest = format;
    for (; contains(rest, "%s"); rest = split_once(rest, "%s").second) {
      text.append(split_once(rest, "%s").first)
          .append(next < call.arguments.size() ? call.arguments[next++] : "");
    }
    text += rest;
  } while (next > 1 && next < call.arguments.size() && text.size() < formats::shell::k_most_script_bytes);
  return text;
}

Printed tail_tool(const ToolCall& call) {
  const Values items = lines_of(call.input);
  const auto count = line_count_option(call.options);
  if (!count || is_open(call.input)) {
    return std::nullopt;
  }
  return as_lines({items.end() - std::min(*count, std::ssize(items)), items.end()});
}

Printed wc_tool(const ToolCall& call) {
  if (is_open(call.input) || call.arguments.size() != 1 || (call.options != "-l" && call.options != "-w")) {
    return std::nullopt;
  }
  const Value text = without_tags(call.input);
  const std::size_t count =
      call.options == "-w" ? words(text).size() : std::count(text.begin(), text.end(), '\n');
  return std::to_string(count) + tags_of(call.input) + "\n";
}

Printed uniq_tool(const ToolCall& call) {
  Values items = lines_of(call.input);
  items.erase(std::unique(items.begin(), items.end()), items.end());
  return call.options.empty() ? Printed(as_lines(items)) : std::nullopt;
}

// The order of the hosts' names is unknown, but their number is not.
Printed sort_tool(const ToolCall& call) {
  if (is_open(call.input) || !has_mark(call.input, Mark::host) ||
      !(call.options.empty() || call.options == "-u")) {
    return std::nullopt;
  }
  Value text = call.options.empty() ? call.input : *uniq_tool({{}, "", call.input});
  return as_lines(mapped(lines_of(text), [](const Value& line) {
    return marked(Mark::word, "node" + label_of(line, Mark::host).value_or("")) + tags_of(line);
  }));
}

Printed tr_tool(const ToolCall& call) {
  if (call.arguments.size() != 2) {
    return std::nullopt;
  }
  const Value from = replace_all(call.arguments[0], "\\n", "\n");
  const Value to = replace_all(call.arguments[1], "\\n", "\n");
  if (from.size() != 1 || to.size() != 1 || !contains(" ,\n", from) || is_open(call.input) ||
      has_mark(call.input, Mark::node_list)) {
    return std::nullopt;
  }
  return replace_all(call.input, from, to);
}

// A host's name stays that host without its domain, and so does the first of its addresses.
Printed first_field_of_hosts(const Value& input) {
  const bool are_hosts = all(lines_of(without_tags(input)), [](const Value& line) {
    return line == marked(Mark::own_host) ||
           line == marked(Mark::host, label_of(line, Mark::host).value_or("x"));
  });
  return are_hosts ? Printed(input) : std::nullopt;
}

Printed awk_tool(const ToolCall& call) {
  const std::string program = replace_all(call.options, " ", "");
  if (program == "NR==1" || program == "NR==1{print$1}") {
    return first_field_of_hosts(*first_lines(call.input, 1));
  }
  if (program == "-F,{printNF}" && known(call.input) && lines(call.input).size() == 1 &&
      !trim(*known(call.input)).empty()) {
    return std::to_string(split(call.input, ',').size()) + tags_of(call.input) + "\n";
  }
  return program == "{print$1}" ? first_field_of_hosts(call.input) : std::nullopt;
}

Printed cut_tool(const ToolCall& call) {
  const auto text = known(call.input);
  const std::string_view number =
      std::string_view(call.options).substr(std::min<std::size_t>(call.options.size(), 5));
  if (const auto field = parse_integer(number);
      text && matches_pattern("-d*-f*", call.options) && field > 0 && lines(*text).size() == 1) {
    const auto fields = split(lines(*text).front(), call.options[2]);
    const std::size_t index = fields.size() == 1 ? 0 : *field - 1;
    return Value(index < fields.size() ? fields[index] : "") + tags_of(call.input) + "\n";
  }
  const std::string options = replace_all(call.options, " ", ".");
  return options == "-d.-f1" || options == "-f1-d." ? first_field_of_hosts(call.input) : std::nullopt;
}

// Only `1p`, and `s/$/TEXT/`, which gives the lines of a hostfile their slots.
Printed sed_tool(const ToolCall& call) {
  std::string_view program = call.options;
  if (program == "-n1p") {
    return first_lines(call.input, 1);
  }
  consume_prefix(program, "-e");
  const auto parts = split(program, '/');
  if (parts.size() != 4 || parts[0] != "s" || parts[1] != "$" || !(parts[3].empty() || parts[3] == "g") ||
      parts[2].find_first_of("\\&") != std::string_view::npos) {
    return std::nullopt;
  }
  const Value suffix = Value(parts[2]) + tags_of(join(call.arguments, ""));
  if (lines(call.input).size() * suffix.size() > formats::shell::k_most_script_bytes) {
    return std::nullopt;
  }
  return as_lines(mapped(lines_of(call.input), [&](const Value& line) { return line + suffix; }));
}

Printed seq_tool(const ToolCall& call) {
  if (call.arguments.empty() || call.arguments.size() > 2) {
    return std::nullopt;
  }
  const auto from = call.arguments.size() == 2 ? known_integer(call.arguments.front()) : 1;
  const auto to = known_integer(call.arguments.back());
  if (!from || !to || *from < 0 || *to > 1000) {
    return std::nullopt;
  }
  Values numbers;
  for (std::int64_t number = *from; number <= *to; ++number) {
    numbers.push_back(std::to_string(number) + tags_of(join(call.arguments, "")));
  }
  return as_lines(numbers);
}

Printed expr_tool(const ToolCall& call) {
  const auto unknown = [](const std::string&) { return marked(Mark::unknown); };
  return evaluate_arithmetic(join(call.arguments, " "), {unknown, [](const std::string&, const Value&) {}}) +
         "\n";
}

template <typename Edit>
Printed edit_path(const ToolCall& call, Edit edit) {
  const Values paths = filtered(call.arguments, [](const Value& word) { return !word.starts_with('-'); });
  const auto path = paths.size() == 1 ? known(paths.front()) : std::nullopt;
  return path ? Printed(edit(*path) + tags_of(paths.front()) + "\n") : std::nullopt;
}

Printed dirname_tool(const ToolCall& call) {
  return edit_path(call, [](const std::string& path) { return contains(path, "/") ? parent_of(path) : "."; });
}

Printed basename_tool(const ToolCall& call) {
  const Printed name = edit_path(call, [](const std::string& path) { return std::string(file_name(path)); });
  return name ? Printed(replace_all(*name, marked(Mark::script_copy), "")) : std::nullopt;
}

Printed realpath_tool(const ToolCall& call) {
  return edit_path(call, [&](const std::string& path) { return normal_path(join_path(call.folder, path)); });
}

struct Tool {
  Printed (*run)(const ToolCall&);
  bool reads_files = false;
};

const std::map<std::string, Tool>& text_tools() {
  static const std::map<std::string, Tool> k_tools{
      {"echo", {echo_tool}},
      {"printf", {printf_tool}},
      {"cat",
       {[](const ToolCall& call) { return call.options.empty() ? Printed(call.input) : std::nullopt; },
        true}},
      {"head",
       {[](const ToolCall& call) { return first_lines(call.input, line_count_option(call.options)); }, true}},
      {"sed", {sed_tool, true}},
      {"tail", {tail_tool, true}},
      {"wc", {wc_tool}},
      {"uniq", {uniq_tool, true}},
      {"sort", {sort_tool, true}},
      {"tr", {tr_tool}},
      {"awk", {awk_tool}},
      {"cut", {cut_tool}},
      {"seq", {seq_tool}},
      {"expr", {expr_tool}},
      {"dirname", {dirname_tool}},
      {"basename", {basename_tool}},
      {"realpath", {realpath_tool}},
      {"readlink", {realpath_tool}},
  };
  return k_tools;
}

}  // namespace

std::optional<Value> run_text_tool(const Invocation& invocation, const State& state, World& world) {
  const Tool* tool =
      find_mapped(text_tools(), std::string(file_name(without_tags(invocation.words.front()))));
  if (tool == nullptr) {
    return std::nullopt;
  }
  ToolCall call{{invocation.words.begin() + 1, invocation.words.end()}};
  if (tool->run != echo_tool) {
    call.arguments = without_dropped(call.arguments);
  } else {
    // An empty variable's tags say why the output is empty.
    const Value tags = tags_of(join(call.arguments, ""));
    call.arguments = without_dropped(call.arguments);
    if (call.arguments.empty()) {
      call.arguments = {tags};
    }
  }
  call.folder = without_tags(state.folder);
  std::optional<Value> from_files;
  for (const Value& argument : call.arguments) {
    const Value word = without_tags(argument);
    if (tool->reads_files && !word.starts_with('-') && !word.empty() && !is_digit(word.front()) &&
        !(tool->run == sed_tool && word.starts_with("s/"))) {
      from_files = from_files.value_or("") + world.read(argument, state).text;
    } else {
      call.options += word;
    }
  }
  call.input = from_files.value_or(invocation.input ? invocation.input->text : marked(Mark::unknown));
  return tool->run(call).value_or(derived_from(call.input + join(call.arguments, "")));
}

std::vector<FileEdit> edits_of(const Invocation& invocation, const State& state, World& world) {
  const Values words = without_dropped(invocation.words);
  const std::string name(file_name(without_tags(words.front())));
  const auto is_in_place = [](const Value& word) {
    return matches_any({"-i*", "-pi*", "--in*place*"}, word);
  };
  const Values operands = filtered(Values(words.begin() + 1, words.end()),
                                   [](const Value& word) { return !word.starts_with('-'); });
  Values paths;
  if (name == "tee" || (has(Values{"sed", "perl", "yq"}, name) && any(words, is_in_place))) {
    paths = operands;
  } else if (has(Values{"cp", "mv", "ln"}, name) && operands.size() == 2) {
    paths = {operands.back()};
  }
  std::vector<FileEdit> edits = mapped(paths, [](const Value& path) { return FileEdit{path}; });
  if (name == "sed" && edits.size() == 2 && !invocation.is_conditional) {
    Invocation printing = invocation;
    std::erase_if(printing.words, is_in_place);
    edits = {{operands.back(), run_text_tool(printing, state, world).value_or(marked(Mark::unknown))}};
  }
  return edits;
}

}  // namespace gpuready::jobs

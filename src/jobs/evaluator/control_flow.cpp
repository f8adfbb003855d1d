#include "jobs/evaluator/patterns.h"
#include "jobs/evaluator/shell.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Flow = State::Flow;
using Status = Outcome::Status;

constexpr int k_deepest_evaluation = 200;
constexpr std::size_t k_most_words = 5000;
// Later rounds of a loop run as one, with unknown values.
constexpr int k_most_exact_rounds = 64;

Outcome succeed() {
  return {};
}

// As in DATA=<your data> (for example, /data).
bool has_placeholder(std::string_view line) {
  const std::string_view inner = text_between(line, "<", ">");
  return contains(split_once(line, "<").second, ">") && !inner.empty() && is_letter(inner.front()) &&
         !is_space(inner.back());
}

Outcome truth_of_number(const Value& number) {
  const auto integer = known_integer(number);
  return Outcome::of(integer ? std::optional(*integer != 0) : std::nullopt, number);
}

}  // namespace

Outcome Outcome::of(std::optional<bool> truth, Value basis) {
  if (!truth) {
    return {Status::unknown, std::move(basis)};
  }
  return {*truth ? Status::success : Status::failure, std::move(basis)};
}

std::optional<bool> Outcome::truth() const {
  if (status == Status::success || status == Status::failure) {
    return status == Status::success;
  }
  return std::nullopt;
}

Values without_dropped(const Values& words) {
  return filtered(words, [](const Value& word) { return !has_mark(word, Mark::dropped); });
}

Variable word_list(Values words) {
  const bool has_open_length = any(words, is_open);
  return {std::move(words), has_open_length};
}

void Shell::note(Incident::Kind kind, std::string text) {
  if (m_log.rehearsals == 0) {
    m_log.incidents.push_back({kind, here(), std::move(text), m_is_conditional});
  }
}

Outcome Shell::run_script(const Input& script, const Invocation& caller) {
  m_in_background = caller.in_background;
  m_is_conditional = caller.is_conditional;
  return run_text(script);
}

Outcome Shell::run_text(const Input& script, OnSyntaxError on_error) {
  const Override source(m_source, script.source);
  const Override line(m_line, 1);
  m_log.work_left -= static_cast<std::int64_t>(script.text.size() / 4);
  auto parsed = formats::shell::parse_script(script.text);
  if (!parsed && on_error == OnSyntaxError::give_up) {
    return {Status::unknown};
  }
  if (!parsed) {
    run_text({script.text.substr(0, parsed.error().valid_bytes), script.source}, OnSyntaxError::give_up);
    if (m_state.flow != Flow::normal) {
      return {};
    }
    m_line = parsed.error().line;
    // With marks in it, the text is not quite what bash would see.
    const bool is_template = has_placeholder(split(script.text, '\n').at(m_line - 1));
    const bool is_certain =
        !is_template && known(script.text) == script.text && !parsed.error().is_past_limit;
    note(is_certain ? Incident::Kind::syntax_error : Incident::Kind::unread_file,
         is_certain ? parsed.error().message : script.source.start.file);
    m_state.has_unread_settings = true;
    return {Status::unknown};
  }
  if (parsed->unclosed_document_line) {
    m_line = *parsed->unclosed_document_line;
    note(Incident::Kind::unclosed_document, "");
  }
  const Override owner(m_script, std::make_shared<const formats::shell::Script>(std::move(*parsed)));
  return run_block(m_script->commands);
}

Outcome Shell::run_block(const Block& block) {
  Outcome outcome;
  for (const Command& command : block) {
    if (m_state.flow != Flow::normal) {
      break;
    }
    outcome = run_command(command);
  }
  return outcome;
}

Outcome Shell::run_command(const Command& command) {
  const Override depth(m_log.depth, m_log.depth + 1);
  // Branches, subshells and programs copy the state and the input.
  m_log.work_left -=
      10 + std::ssize(m_state.variables) / 4 +
      static_cast<std::int64_t>((m_state.size_in_bytes() + (m_input ? m_input->text.size() : 0)) / 512);
  if (m_log.depth > k_deepest_evaluation) {
    m_log.work_left = 0;
  }
  if (m_log.is_exhausted()) {
    return {Status::unknown};
  }
  const Override line(m_line, command.line);
  std::optional<Override<std::optional<Input>>> input;
  std::optional<Value> target;
  Input written{"", {here(), false}};
  for (const formats::shell::Redirection& redirection : command.redirections) {
    const std::string& operation = redirection.operation;
    if (redirection.document) {
      written.source = {m_source.locate(redirection.document->line), m_source.keeps_lines};
      input.emplace(m_input, Input{expand_text(redirection.document->text), written.source});
    } else if (operation == "<<<") {
      input.emplace(m_input, Input{expand_text(redirection.target) + "\n", {here(), false}});
    } else if (operation == "<") {
      input.emplace(m_input, m_world.read(expand_text(redirection.target), m_state));
    } else if (redirection.descriptor.value_or(1) == 1 && contains(operation, ">")) {
      target = expand_text(redirection.target);
      if (operation.ends_with(">>")) {
        written.text = m_world.read(*target, m_state).text;
      }
    }
  }
  m_log.work_left -= static_cast<std::int64_t>(input ? m_input->text.size() / 64 : 0);
  Outcome outcome;
  const auto run = [&] {
    const Override background(m_in_background, m_in_background || command.in_background);
    outcome = command.in_background ? in_subshell([&] { return run_unredirected(command); })
                                    : run_unredirected(command);
    return outcome;
  };
  if (target) {
    written.text += captured(run);
    m_log.work_left -= static_cast<std::int64_t>(written.text.size() / 64);
    m_world.write(*target, m_is_conditional ? Input{marked(Mark::unknown), written.source} : written,
                  m_state);
  } else {
    run();
  }
  if (command.negated) {
    return Outcome::of(outcome.truth() ? std::optional(!*outcome.truth()) : std::nullopt, outcome.basis);
  }
  return outcome;
}

Outcome Shell::run_unredirected(const Command& command) {
  switch (command.kind) {
    case Command::Kind::simple:
      return run_simple(command);
    case Command::Kind::pipeline:
      return run_pipeline(command.blocks.front());
    case Command::Kind::chain:
      return run_chain(command.blocks.front());
    case Command::Kind::group:
      return run_block(command.blocks.front());
    case Command::Kind::subshell:
      return in_subshell([&] { return run_block(command.blocks.front()); });
    case Command::Kind::choice:
      return run_choice(command, 0);
    case Command::Kind::selection:
      return run_selection(command, expand_text(command.words.front()), 0);
    case Command::Kind::for_each:
      return run_for_each(command);
    case Command::Kind::for_counter:
      return run_for_counter(command);
    case Command::Kind::while_loop:
      return run_loop([&] { return run_block(command.blocks[0]); },
                      [&] { return run_block(command.blocks[1]); });
    case Command::Kind::function:
      m_state.functions[command.name] = {m_script, &command.blocks.front(), m_source};
      return {};
    case Command::Kind::arithmetic:
      return truth_of_number(calculate(expand_text(command.words.front())));
    case Command::Kind::test:
      break;
  }
  Values operands;
  for (const Word& word : command.words) {
    note_tested(word);
    const bool is_pattern = !operands.empty() && has(Values{"=", "==", "!="}, operands.back());
    operands.push_back(is_pattern ? expand_pattern(word) : expand_text(word));
  }
  return evaluate_test(operands, TestSyntax::keyword);
}

Outcome Shell::in_subshell(const Action& action) {
  const Override state(m_state, m_state);
  const Override locals(m_locals, m_locals);
  return action();
}

Value Shell::captured(const Action& action) {
  const Override output(m_output, Value());
  action();
  return m_output;
}

// As in `[ -z "${1:-}" ] && exit 1`: if the default makes the script fail, the submitter must replace it.
Outcome Shell::branch_by_default(const std::string& name, const Action& chosen, const Action& other) {
  const Override tags(m_branch_tags, marked(Mark::assumed, name));
  State before = m_state;
  Outcome outcome = chosen();
  if (!m_state.failed_at) {
    return outcome;
  }
  m_state = std::move(before);
  for (auto& [variable_name, variable] : m_state.variables) {
    if (variable.elements.size() == 1 && label_of(variable.elements.front(), Mark::assumed) == name) {
      variable.elements = {marked(Mark::unknown, variable_name)};
    }
  }
  return other();
}

Outcome Shell::branch(const Outcome& condition, const Action& if_true, const Action& if_false) {
  if (const auto truth = condition.truth()) {
    const Action& chosen = *truth ? if_true : if_false;
    const auto assumption = label_of(condition.basis, Mark::assumed);
    return assumption ? branch_by_default(*assumption, chosen, *truth ? if_false : if_true) : chosen();
  }
  const Override conditional(m_is_conditional, true);
  const bool had_diverged = m_state.tasks_diverged;
  m_state.tasks_diverged = had_diverged || differs_between_tasks(condition.basis);
  State other = m_state;
  Outcome outcome;
  Outcome other_outcome;
  const Value printed = captured([&] { return outcome = if_true(); });
  std::swap(m_state, other);
  const Value other_printed = captured([&] { return other_outcome = if_false(); });
  m_output += printed == other_printed ? printed : derived_from(condition.basis);
  const bool both_continue = m_state.flow == Flow::normal && other.flow == Flow::normal;
  const bool one_exits = m_state.flow == Flow::exited || other.flow == Flow::exited;
  Outcome survivor = other.flow == Flow::exited ? other_outcome : outcome;
  m_state = merge(std::move(m_state), other);
  if (both_continue) {
    m_state.tasks_diverged = had_diverged;
  }
  if (one_exits || (both_continue && outcome.status == other_outcome.status)) {
    return survivor;
  }
  return {Status::unknown, condition.basis};
}

Outcome Shell::run_pipeline(const Block& stages) {
  const Override input(m_input, m_input);
  for (const Command& stage : stages) {
    const auto run = [&] { return in_subshell([&] { return run_command(stage); }); };
    if (&stage == &stages.back()) {
      return run();
    }
    m_input = Input{captured(run), {here(), false}};
  }
  return {};
}

Outcome Shell::run_chain(const Block& commands) {
  Outcome outcome;
  for (const Command& command : commands) {
    if (m_state.flow != Flow::normal) {
      break;
    }
    const auto run = [&] { return run_command(command); };
    if (command.condition == Command::Condition::always) {
      outcome = run();
    } else if (command.condition == Command::Condition::after_failure) {
      outcome = branch(
          outcome,
          [&] {
            return Outcome{Status::success, outcome.basis};
          },
          run);
    } else if (outcome.status == Status::presumed) {
      outcome = run();
      outcome.status = outcome.status == Status::success ? Status::presumed : outcome.status;
    } else {
      const Value basis = outcome.basis;
      outcome = branch(outcome, run, [] { return Outcome{Status::failure}; });
      outcome.basis += basis;
    }
  }
  return outcome;
}

Outcome Shell::run_choice(const Command& command, std::size_t from) {
  const Override depth(m_log.depth, m_log.depth + 1);
  if (from == command.blocks.size() || m_log.is_exhausted()) {
    return {};
  }
  if (from + 1 == command.blocks.size()) {
    return run_block(command.blocks[from]);
  }
  return branch(
      run_block(command.blocks[from]), [&] { return run_block(command.blocks[from + 1]); },
      [&] { return run_choice(command, from + 2); });
}

Outcome Shell::run_selection(const Command& command, const Value& subject, std::size_t from) {
  const Override depth(m_log.depth, m_log.depth + 1);
  if (m_log.depth > k_deepest_evaluation) {
    m_log.work_left = 0;
  }
  if (from == command.blocks.size() || m_log.is_exhausted()) {
    return {};
  }
  std::optional<bool> matches = false;
  for (const Word& pattern : command.patterns[from]) {
    if (const auto match = matches_glob(expand_pattern(pattern), subject);
        match != false && matches != true) {
      matches = match;
    }
  }
  return branch(
      Outcome::of(matches, subject), [&] { return run_block(command.blocks[from]); },
      [&] { return run_selection(command, subject, from + 1); });
}

// `advance` prepares a round, and succeeds if there is one.
Outcome Shell::run_loop(const Action& advance, const Action& body) {
  const auto run_round = [&] {
    body();
    if (m_state.flow == Flow::continuing) {
      m_state.flow = Flow::normal;
    }
  };
  std::optional<bool> goes_on = advance().truth();
  for (int round = 0; goes_on == true && round < k_most_exact_rounds && m_state.flow == Flow::normal;
       ++round) {
    run_round();
    goes_on = m_state.flow == Flow::normal ? advance().truth() : false;
  }
  if (goes_on != false && m_state.flow == Flow::normal) {
    const Override open_loops(m_log.open_loops, m_log.open_loops + 1);
    // A rehearsal finds the variables that change. With those unknown, one round stands for all.
    for (const int rehearsals : {m_log.rehearsals + 1, m_log.rehearsals}) {
      const Override rehearsing(m_log.rehearsals, rehearsals);
      const State before = m_state;
      const Value printed = captured([&] {
        run_round();
        return m_state.flow == Flow::normal ? advance() : Outcome();
      });
      m_output += printed.empty() ? "" : marked(Mark::unknown);
      m_state = merge(std::move(m_state), before);
    }
  }
  if (m_state.flow == Flow::breaking) {
    m_state.flow = Flow::normal;
  }
  return {Status::presumed};
}

Outcome Shell::run_for_each(const Command& command) {
  const Values items = without_dropped(expand_words(command.words));
  std::size_t next = 0;
  const auto advance = [&] {
    if (next == items.size()) {
      return Outcome{Status::failure};
    }
    const Value& item = items[next];
    if (is_open(item) || item.find_first_of("*?") != Value::npos || next == k_most_exact_rounds) {
      set_variable(command.name, {marked(Mark::unknown)});
      return Outcome{Status::unknown};
    }
    set_variable(command.name, {items[next++]});
    return succeed();
  };
  return run_loop(advance, [&] { return run_block(command.blocks.front()); });
}

Outcome Shell::run_for_counter(const Command& command) {
  std::size_t step = 0;
  const auto advance = [&] {
    calculate(expand_text(command.words[std::exchange(step, 2)]));
    const Value condition = expand_text(command.words[1]);
    return trim(condition).empty() ? succeed() : truth_of_number(calculate(condition));
  };
  return run_loop(advance, [&] { return run_block(command.blocks.front()); });
}

Outcome Shell::run_simple(const Command& command) {
  Values words = expand_words(command.words);
  if (words.size() > k_most_words) {
    m_log.work_left = 0;
    return {Status::unknown};
  }
  note_slips(command, words);
  if (without_dropped(words).empty()) {
    for (const formats::shell::Assignment& assignment : command.assignments) {
      assign(assignment);
    }
    // As in $(<file).
    if (command.assignments.empty() && !command.redirections.empty() && m_input) {
      m_output += m_input->text;
    }
    return {Status::presumed};
  }
  if (command.ends_in_escaped_space) {
    const Override line(m_line, command.last_line);
    note(Incident::Kind::escaped_space, "");
  }
  SavedVariables saved;
  for (const formats::shell::Assignment& assignment : command.assignments) {
    save(assignment.name, saved);
    assign(assignment);
    m_state.variables[assignment.name].is_exported = true;
    m_log.exported_names.insert(assignment.name);
  }
  const bool declares = has(Values{"export", "local", "declare", "typeset", "readonly"}, words.front());
  Outcome outcome = declares ? declare(without_dropped(words), command.declarations) : dispatch(words);
  restore(saved);
  return outcome;
}

Outcome Shell::dispatch(Values words) {
  // `command -v` only asks where a program is.
  const auto is_prefix = [&](const std::string& name) {
    return words.size() > 1 && has(Values{"command", "builtin", "exec"}, name) && !words[1].starts_with('-');
  };
  const bool replaces_shell = words.front() == "exec" && words.size() > 1;
  while (has_mark(words.front(), Mark::dropped) || is_prefix(words.front())) {
    words.erase(words.begin());
    if (words.empty()) {
      return {};
    }
  }
  const std::string name = known(words.front()).value_or("");
  if (const Function* function = find_mapped(m_state.functions, name)) {
    return call(Function(*function), without_dropped(words));
  }
  if (const auto outcome = run_builtin(name, without_dropped({words.begin() + 1, words.end()}))) {
    return *outcome;
  }
  if (!m_branch_tags.empty()) {
    words = mapped(words, [&](const Value& word) { return word + m_branch_tags; });
  }
  Outcome outcome =
      m_world.run({std::move(words), here(), m_input, m_in_background, m_is_conditional}, m_state, m_output);
  if (replaces_shell) {
    m_state.flow = Flow::exited;
  }
  return outcome;
}

Outcome Shell::call(const Function& function, const Values& words) {
  const Override script(m_script, function.script);
  const Override source(m_source, function.source);
  const Override arguments(m_state.arguments, word_list({words.begin() + 1, words.end()}));
  m_locals.emplace_back();
  const Outcome outcome = run_block(*function.body);
  restore(m_locals.back());
  m_locals.pop_back();
  if (m_state.flow == Flow::returning) {
    m_state.flow = Flow::normal;
  }
  // An earlier `return` in an unknown branch may have given another status.
  return {outcome.status == Status::failure ? Status::unknown : Status::presumed, outcome.basis};
}

}  // namespace gpuready::jobs

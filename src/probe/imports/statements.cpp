// The interpreter's control flow.
#include "probe/imports/interpreter.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

bool is_augmented_assignment(const formats::PythonToken& token) {
  return token.kind == formats::PythonToken::Kind::symbol && token.text.size() > 1 &&
         token.text.back() == '=' && (token.text.size() == 3 || !contains("=!<>:", token.text.substr(0, 1)));
}

}  // namespace

formats::PythonTokens header_content(const formats::PythonStatement& header) {
  return header.tokens.size() < 2 ? formats::PythonTokens()
                                  : header.tokens.subspan(1, header.tokens.size() - 2);
}

formats::PythonTokens tokens_before(formats::PythonTokens tokens, std::string_view word) {
  return tokens.first(formats::find_outside_brackets(tokens, word));
}

formats::PythonTokens tokens_after(formats::PythonTokens tokens, std::string_view word) {
  return tokens.subspan(std::min(tokens.size(), formats::find_outside_brackets(tokens, word) + 1));
}

Interpreter::Flow Interpreter::run_block(std::size_t begin, std::size_t end) {
  Frame& frame = *m_frame;
  const auto run_while = [&](const auto& condition) {
    Flow flow = Flow::next;
    while (begin < end && flow == Flow::next && condition()) {
      flow = run_statement(begin, end);
    }
    return flow;
  };
  ++m_depth;
  const Flow flow = run_while([&] {
    return !frame.may_have_returned && !frame.may_have_broken && !frame.may_have_continued &&
           frame.doubts_at_try.value_or(m_doubts) == m_doubts;
  });
  if (flow == Flow::next && begin < end) {
    uncertainly([&] { leave_uncertainly(run_while([] { return true; })); });
  }
  --m_depth;
  return flow;
}

void Interpreter::leave_uncertainly(Flow flow) {
  m_frame->may_have_returned |= flow == Flow::returned;
  m_frame->may_have_broken |= flow == Flow::broke;
  m_frame->may_have_continued |= flow == Flow::continued;
}

void Interpreter::add_to_chain() {
  if (std::exchange(m_raised->last_frame, m_frame->serial) != m_frame->serial) {
    m_raised->chain.push_back({m_frame->module->file, m_frame->line});
  }
}

// Advances `index` past the statement, with its blocks and further clauses.
Interpreter::Flow Interpreter::run_statement(std::size_t& index, std::size_t end) {
  const std::size_t begin = index;
  while (statement_at(index).starts_with("@") && index + 1 < end) {
    ++index;
  }
  const std::size_t header = index;
  const Statement& statement = statement_at(header);
  const std::string_view word = statement.tokens.front().text;
  m_frame->line = m_frame->code->lines_before + statement.tokens.front().line;
  m_frame->reads = statement.depth == 0 ? m_reads : m_frame->reads;
  ++m_steps;
  index = std::min(block_end(header), end);
  Flow flow = Flow::next;
  if (!statement.tokens.back().is(":")) {
    flow = run_simple_statement(statement);
  } else if (word == "def" || word == "class" || (word == "async" && statement.tokens[1].is("def"))) {
    run_definition(begin, header);
  } else {
    while (index < end &&
           (statement_at(index).starts_with("elif") || statement_at(index).starts_with("else") ||
            statement_at(index).starts_with("except") || statement_at(index).starts_with("finally"))) {
      index = std::min(block_end(index), end);
    }
    if (word == "if") {
      flow = run_if(header, index);
    } else if (word == "try") {
      flow = run_try(header, index);
    } else if (word == "for" || word == "while") {
      flow = run_loop(header, index);
    } else if (word == "with") {
      flow = run_with(header);
    } else {  // match, case, async
      uncertainly([&] { leave_uncertainly(run_body(header)); });
    }
  }
  if (m_raised) {
    add_to_chain();
    return Flow::raised;
  }
  return flow;
}

Interpreter::Flow Interpreter::run_simple_statement(const Statement& statement) {
  const Tokens rest = statement.tokens.subspan(1);
  const std::string_view word = statement.tokens.front().is_name() ? statement.tokens.front().text : "";
  if (word == "from" || word == "import") {
    run_import_statement(statement);
  } else if (word == "return") {
    Value value = rest.empty() ? Value(Kind::none) : evaluate(rest);
    value = value.is(Kind::boolean) ? value.from_version_of(m_version_test) : value;
    if (!m_raised) {
      m_frame->result = either(m_frame->result.value_or(value), value);
    }
    return Flow::returned;
  } else if (word == "break" || word == "continue") {
    return word == "break" ? Flow::broke : Flow::continued;
  } else if (word == "raise") {
    run_raise(rest);
  } else if (word == "assert") {
    run_assert(rest);
  } else if (word == "global" || word == "nonlocal") {
    for (const formats::PythonToken& name : rest) {
      m_frame->outer_names.push_back(name.text);
    }
  } else if (word == "del") {
    run_delete(parse(rest));
  } else if (word == "type" && !rest.empty() && rest.front().is_name()) {
    bind(rest.front().text, {});
  } else if (!rest.empty() || (!word.empty() && word != "pass")) {
    run_assignment(statement.tokens);
  }
  return Flow::next;
}

// The value, or for an object what its __bool__ gives.
Value Interpreter::evaluate_condition(const Expression& condition) {
  const Value value = evaluate(condition);
  const Instance* instance = value.as<Instance>();
  // A call that is not followed would make the object unknown for later tests too.
  if (instance == nullptr || instance->type == nullptr || is_uncertain()) {
    return value;
  }
  const Value method = bound(class_member(*instance->type, "__bool__").value_or(Value()), value);
  return method.is(Kind::method) ? call(method, {}) : value;
}

void Interpreter::run_assignment(Tokens tokens) {
  std::vector<Tokens> targets;
  std::string_view operation;
  Tokens annotation;
  int depth = 0;
  std::size_t start = 0;
  for (std::size_t i = 0; i < tokens.size() && !(depth == 0 && tokens[i].is("lambda")); ++i) {
    depth += tokens[i].depth_change();
    if (depth != 0 || tokens[i].kind != formats::PythonToken::Kind::symbol) {
      continue;
    }
    if (tokens[i].is("=") || tokens[i].is(":") || is_augmented_assignment(tokens[i])) {
      targets.push_back(tokens.subspan(start, i - start));
      operation = tokens[i].text.substr(0, tokens[i].text.size() - 1);
      if (tokens[i].is(":")) {
        annotation = tokens_before(tokens.subspan(i + 1), "=");
        i += annotation.size() + 1;
      }
      start = i + 1;
    }
  }
  if (!annotation.empty() && m_frame->class_body != nullptr && targets.front().size() == 1) {
    Class& type = *m_frame->class_body;
    type.fields.push_back(m_heap.keep(tokens.front().text));
    if (any(annotation, [](const formats::PythonToken& token) { return contains(token.text, "Var"); })) {
      type.class_variables.push_back(type.fields.back());  // ClassVar or InitVar
    }
  }
  if (!annotation.empty() && m_frame->function == nullptr && !m_frame->module->postpones_annotations) {
    evaluate_header(annotation);
  }
  if (start >= tokens.size()) {
    return;
  }
  if (tokens.size() == 1 && tokens[0].text.ends_with("_SETUP__") &&
      m_frame->scope->find(tokens[0].text) == nullptr) {
    raise("builtins.NameError");  // NumPy and its kin test in this way whether they are being built.
  }
  Value value = evaluate(tokens.subspan(start));
  if (!operation.empty() && !m_raised) {
    const Value old = evaluate(targets.front());
    if (List* list = old.as<List>(); list != nullptr && list->type != List::Type::tuple) {
      extend(*list, operation == "+" || operation == "|" ? items_of(value) : Items());
      return;
    }
    if (Table* table = old.as<Table>()) {
      update(*table, value);
      return;
    }
    value = apply_operator(m_heap, operation, old, value);
  }
  // A flag that a test of versions sets stands for that test.
  value = value.is(Kind::boolean) || value.is(Kind::none) ? value.from_version_of(m_version_test) : value;
  for (const Tokens target : targets) {
    if (target.size() == 1 && !m_raised) {
      m_frame->names_from = target.front().is(m_frame->name_variable) ? nullptr : m_frame->names_from;
      bind(target.front().text, value);
    } else if (!m_raised) {
      assign(parse(target), value);
    }
  }
}

void Interpreter::run_delete(const Expression& target) {
  Table* table = nullptr;
  Value key(Kind::text, target.text);
  if (target.kind == Syntax::name) {
    table = m_frame->scope;
  } else if (target.kind == Syntax::subscript) {
    const Value container = evaluate(target.first());
    key = evaluate(target.second());
    call_method(container, "pop", {{key, Value(Kind::none)}});
  } else if (target.kind == Syntax::tuple) {
    for (const Expression* item = target.child; item != nullptr; item = item->next) {
      run_delete(*item);
    }
  }
  if (Table::Entry* entry = table != nullptr ? table->find(key.text()) : nullptr) {
    entry->is_certain = !is_uncertain_for(*table);
    entry->value = entry->is_certain ? Value(Kind::deleted) : entry->value;
  }
}

// `clause` is an if, elif or else.
Interpreter::Flow Interpreter::run_if(std::size_t clause, std::size_t end) {
  if (clause >= end || m_depth > k_deepest_evaluation) {
    m_frame->module->is_open |= clause < end;
    m_frame->may_have_returned |= clause < end;
    return Flow::next;
  }
  const Statement& header = statement_at(clause);
  if (header.starts_with("else")) {
    return run_body(clause);
  }
  const std::size_t reads_of_state = m_reads.of_state;
  const Value condition = evaluate_condition(parse(header_content(header)));
  const Truth truth = truth_of(condition);
  if (m_raised) {
    return Flow::raised;
  }
  ++m_depth;
  Flow flow = Flow::next;
  if (truth) {
    const PackageId outer_test = m_version_test;
    if (condition.version_of() != k_no_package && condition.version_of() != m_frame->module->package) {
      m_version_test = m_frame->last_version_test = condition.version_of();
      if (!*truth && m_frame->function == nullptr) {
        note_unbound_names(clause + 1, block_end(clause),
                           {{}, failure_here(snapshot::ImportFault::rejected_version, m_version_test)});
      }
    } else if (m_reads.of_state != reads_of_state) {
      m_version_test = m_frame->last_version_test = k_no_package;
    }
    const PackageId outer_answer = m_frame->misread_answer;
    if (const List* answer = condition.as<List>();
        answer != nullptr && answer->returned_by != m_frame->module->package) {
      m_frame->misread_answer = answer->returned_by;
    }
    flow = *truth ? run_body(clause) : run_if(block_end(clause), end);
    m_frame->misread_answer = outer_answer;
    m_version_test = outer_test;
  } else {
    Flow other_flow = Flow::next;
    uncertainly([&] { flow = run_body(clause); });
    uncertainly([&] { other_flow = run_if(block_end(clause), end); });
    if (flow != other_flow || flow == Flow::raised) {
      leave_uncertainly(std::exchange(flow, Flow::next));
      leave_uncertainly(other_flow);
    }
  }
  --m_depth;
  return flow;
}

Items Interpreter::items_in(const Value& source) {
  const Class* type = source.as<Class>();
  if (type == nullptr || !type->is_enum || type->is_open || type->is_opaque) {
    return items_of(source);
  }
  Items members{{}, true};
  for (const Table::Entry& entry : type->entries()) {
    if (!entry.key.starts_with('_') && !entry.value.is(Kind::function)) {
      auto& member = m_heap.make<Instance>();
      member.add({"name", {Kind::text, entry.key}});
      members.known.push_back(value_of(member));
      members.is_complete &= entry.is_certain;
    }
  }
  m_steps += members.known.size();
  return members;
}

Interpreter::Flow Interpreter::run_loop(std::size_t header, std::size_t end) {
  Frame& frame = *m_frame;
  const Tokens content = header_content(statement_at(header));
  const bool is_for = statement_at(header).starts_with("for");
  const Value source = evaluate(is_for ? tokens_after(content, "in") : content);
  Items items = is_for ? items_in(source) : Items{{}, truth_of(source) == false};
  if (m_raised) {
    return Flow::raised;
  }
  const Expression& target = parse(is_for ? tokens_before(content, "in") : Tokens());
  const bool outer_broken = std::exchange(frame.may_have_broken, false);
  const bool outer_continued = frame.may_have_continued;
  const auto run_once = [&](const Value& item) {
    frame.may_have_continued = false;
    assign(target, item);
    return run_body(header);
  };
  ++frame.code->repetition;
  Flow flow = Flow::next;
  for (const Value& item : items.known) {
    if (frame.may_have_broken || m_steps > m_step_limit) {
      items.rest_from = nullptr;
      items.is_complete = false;
      break;
    }
    flow = run_once(item);
    if (flow != Flow::next && flow != Flow::continued) {
      break;
    }
    flow = Flow::next;
  }
  if (flow == Flow::next && !items.is_complete) {
    ++m_reads.of_state;  // One run of the body does not show what later ones do.
    frame.name_variable = target.kind == Syntax::name ? target.text : "";
    frame.names_from = items.rest_from;
    uncertainly([&] {
      assign(target, {});
      leave_uncertainly(run_once({}));
    });
    frame.names_from = nullptr;
  }
  --frame.code->repetition;
  frame.may_have_continued = outer_continued;
  if (flow == Flow::next && block_end(header) < end) {
    flow = run_body(block_end(header));
  } else if (flow == Flow::broke) {
    flow = Flow::next;
  }
  frame.may_have_broken = outer_broken;
  return flow;
}

}  // namespace gpuready::probe::imports

// Statements that raise and catch exceptions, and what a raise shows about packages.
#include "probe/imports/interpreter.h"

namespace gpuready::probe::imports {

// Runs a block whose exceptions may be swallowed. After a doubt, how it ends is no longer certain.
Interpreter::Flow Interpreter::run_watched_body(std::size_t header, bool& has_doubt) {
  const std::size_t doubts = m_doubts;
  const auto outer = std::exchange(m_frame->doubts_at_try, doubts);
  const Flow flow = run_body(header);
  m_frame->doubts_at_try = outer;
  has_doubt = m_doubts != doubts;
  if (!has_doubt) {
    return flow;
  }
  m_raised.reset();
  leave_uncertainly(flow);
  return Flow::next;
}

Interpreter::Flow Interpreter::run_try(std::size_t header, std::size_t end) {
  std::vector<std::size_t> handlers;
  std::optional<std::size_t> else_clause;
  std::optional<std::size_t> finally_clause;
  bool may_swallow = false;
  for (std::size_t clause = block_end(header); clause < end; clause = block_end(clause)) {
    if (statement_at(clause).starts_with("except")) {
      handlers.push_back(clause);
      const Statement& last = statement_at(block_end(clause) - 1);
      may_swallow |= last.depth != statement_at(clause).depth + 1 || !last.starts_with("raise");
    } else {
      (statement_at(clause).starts_with("else") ? else_clause : finally_clause) = clause;
    }
  }
  bool has_doubt = false;
  Flow flow = may_swallow ? run_watched_body(header, has_doubt) : run_body(header);
  if (flow == Flow::raised) {
    note_unbound_names(header + 1, block_end(header), *m_raised);
    flow = run_handlers(handlers);
  } else if (has_doubt) {
    if (else_clause) {
      handlers.push_back(*else_clause);
    }
    for (const std::size_t clause : handlers) {
      uncertainly([&] { leave_uncertainly(run_body(clause)); });
    }
  } else if (flow == Flow::next && else_clause) {
    flow = run_body(*else_clause);
  }
  if (finally_clause) {
    std::optional<Raised> pending = std::exchange(m_raised, std::nullopt);
    if (const Flow last_flow = run_body(*finally_clause); last_flow != Flow::next) {
      return last_flow;
    }
    m_raised = std::move(pending);
  }
  return flow;
}

Interpreter::Flow Interpreter::run_handlers(const std::vector<std::size_t>& handlers) {
  Raised raised = *std::exchange(m_raised, std::nullopt);
  bool may_be_caught = false;
  for (const std::size_t clause : handlers) {
    const Tokens content = header_content(statement_at(clause));
    Value caught(Kind::standard, "builtins.BaseException");
    const auto evaluate_type = [&] {
      caught = content.empty() ? caught : evaluate(tokens_before(content, "as"));
    };
    if (may_be_caught) {
      uncertainly(evaluate_type);
    } else {
      evaluate_type();
    }
    if (m_raised) {
      return Flow::raised;
    }
    const Truth matches = is_subclass(raised.type, caught);
    if (matches == false) {
      continue;
    }
    const Tokens name = tokens_after(content, "as");
    const Raised* outer = std::exchange(m_frame->handled, &raised);
    m_frame->handled_name = name.empty() ? "" : name.front().text;
    if (!name.empty()) {
      bind(name.front().text, {});
    }
    Flow flow = Flow::next;
    may_be_caught |= !matches;
    if (may_be_caught) {
      uncertainly([&] { leave_uncertainly(run_body(clause)); });
    } else {
      // A name that another package lacks is a test of its version too.
      const PackageId provider = raised.failure ? package_id(raised.failure->provider) : k_no_package;
      const PackageId outer_test = std::exchange(m_version_test, provider);
      flow = run_body(clause);
      m_version_test = outer_test;
    }
    m_frame->handled = outer;
    if (matches) {
      return flow;
    }
  }
  if (may_be_caught) {
    doubt();
    return Flow::next;
  }
  m_raised = std::move(raised);
  return Flow::raised;
}

Interpreter::Flow Interpreter::run_with(std::size_t header) {
  const Tokens content = header_content(statement_at(header));
  evaluate(tokens_before(content, "as"));
  if (m_raised) {
    return Flow::raised;
  }
  for (std::size_t i = 0; i + 1 < content.size(); ++i) {
    if (content[i].is("as")) {
      bind(content[i + 1].text, {});
    }
  }
  const Tokens manager = formats::leading_dotted_name(content);
  const bool is_single = formats::find_outside_brackets(content, ",") == content.size();
  if (is_single && !manager.empty() && (manager.back().is("open") || manager.back().is("catch_warnings"))) {
    return run_body(header);
  }
  // Any other context manager may swallow an exception.
  bool has_doubt = false;
  const Flow flow = run_watched_body(header, has_doubt);
  if (flow != Flow::raised) {
    return flow;
  }
  m_raised.reset();
  doubt();
  return Flow::next;
}

// What a raise statement shows by its place, outside any handler.
std::optional<snapshot::ImportFailure> Interpreter::failure_of_raise(const Value& type) {
  const PackageId own = m_frame->module->package;
  const PackageId tested = m_version_test == k_no_package && m_frame->function != nullptr
                               ? m_frame->last_version_test
                               : m_version_test;
  if (tested != k_no_package && tested != own) {
    return failure_here(snapshot::ImportFault::rejected_version, tested);
  }
  const Frame* outside = m_frame;
  while (outside->function != nullptr && outside->module->package == own) {
    outside = outside->caller;
  }
  if (type.is(Kind::class_type) && type.as<Class>()->name == "VersionError" &&
      outside->module->package != own) {
    // Generated code, such as protobuf's, asks its runtime whether that is new enough.
    snapshot::ImportFailure failure = failure_here(snapshot::ImportFault::rejected_version, own);
    failure.package = package_name(outside->module->package);
    return failure;
  }
  // import_child() names the package that imports it.
  if (m_frame->function == nullptr && m_frame->handled == nullptr && m_frame->reads == m_reads &&
      !package_name(own).empty()) {
    snapshot::ImportFailure failure = failure_here(snapshot::ImportFault::refused_import, own);
    failure.module = m_frame->module->name;
    return failure;
  }
  return std::nullopt;
}

void Interpreter::run_raise(Tokens tokens) {
  const Raised* handled = m_frame->handled;
  const Expression& exception = parse(tokens_before(tokens, "from"));
  if (handled != nullptr &&
      (tokens.empty() || (exception.kind == Syntax::name && exception.text == m_frame->handled_name))) {
    m_raised = *handled;
    return;
  }
  const bool is_call = exception.kind == Syntax::call;
  Raised raised{evaluate(is_call ? exception.first() : exception)};
  // Without an optional package, a handler may fall back on another, and refuse that one's version.
  if (handled != nullptr && handled->failure &&
      (m_version_test == k_no_package || !handled->failure->provider.empty())) {
    raised = {raised.type, handled->failure, handled->chain, handled->last_frame};
  } else {
    raised.failure = failure_of_raise(raised.type);
    raised.is_deliberate = handled == nullptr && !raised.type.is_standard("builtins.NotImplementedError");
  }
  if (is_call && exception.first().next != nullptr && !is_uncertain() && !m_raised &&
      (!raised.failure || raised.failure->fault == snapshot::ImportFault::rejected_version ||
       raised.is_deliberate)) {
    const Reads reads = m_reads;
    uncertainly([&] { raised.message = evaluate(exception.second()).text(); });
    m_reads = reads;
  }
  if (raised.failure && raised.failure->message.empty()) {
    raised.failure->message = raised.message;
  }
  if (!m_raised) {
    m_raised = std::move(raised);
  }
}

void Interpreter::run_assert(Tokens tokens) {
  const Value condition = evaluate_condition(parse(tokens_before(tokens, ",")));
  const PackageId tested = condition.from_version_of(m_version_test).version_of();
  if (truth_of(condition) == false && tested != k_no_package && tested != m_frame->module->package) {
    raise("builtins.AssertionError", failure_here(snapshot::ImportFault::rejected_version, tested));
  } else if (truth_of(condition) != true) {
    doubt();
  }
}

}  // namespace gpuready::probe::imports

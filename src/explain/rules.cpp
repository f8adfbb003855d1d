#include "explain/rules.h"

#include "catalog/topics.h"
#include "explain/name_check.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

// Compiles several lists of patterns, and keeps the first error.
class PatternCompiler {
public:
  Patterns operator()(const Strings& sources, Pattern::Case letter_case = Pattern::Case::ignored) {
    auto patterns = Pattern::compile(sources, letter_case);
    if (!patterns && m_status) {
      m_status = fail(patterns.error());
    }
    return std::move(patterns).value_or(Patterns());
  }

  const Result<void>& status() const { return m_status; }

private:
  Result<void> m_status;
};

void add_trigger(Rulebook& rule_set, const RuleSpec& spec, Pattern pattern) {
  Anchor anchor(pattern);
  if (rule_set.triggers.empty() || rule_set.triggers.back().rule != rule_set.rules.size() ||
      !rule_set.triggers.back().anchor.merge(anchor)) {
    rule_set.triggers.push_back({rule_set.rules.size(),
                                 spec.judge == Analyzer::xid || spec.judge == Analyzer::cuda_error,
                                 {},
                                 std::move(anchor)});
  }
  Rulebook::Trigger& trigger = rule_set.triggers.back();
  trigger.depends_on_digits =
      trigger.depends_on_digits || pattern.captures("rank") || pattern.captures("task");
  for (const std::string& number : pattern.numbers()) {
    add_once(trigger.numbers, number);
  }
  trigger.patterns.push_back(std::move(pattern));
}

Result<void> add_rule(Rulebook& rule_set, const std::string& name, const RuleSpec& spec) {
  PatternCompiler compile;
  Rule rule{
      name, spec, {}, compile(spec.except), compile(spec.near), compile(spec.not_near), compile(spec.reads)};
  for (const Strings& choices : spec.with) {
    rule.with.push_back(compile(choices));
  }
  for (Pattern& pattern :
       compile(spec.match, spec.exact_case ? Pattern::Case::exact : Pattern::Case::ignored)) {
    if (pattern.anchor().empty()) {
      return fail("each pattern in `match` needs some letters");
    }
    add_trigger(rule_set, spec, std::move(pattern));
  }
  rule_set.rules.push_back(std::move(rule));
  return compile.status();
}

void index_triggers(Rulebook& rule_set) {
  AnchorSearch::Phrases phrases;
  std::map<decltype(std::declval<Anchor>().key()), std::uint32_t> numbers;
  for (std::uint32_t id = 0; id < rule_set.triggers.size(); ++id) {
    const Anchor& anchor = rule_set.triggers[id].anchor;
    const auto [entry, is_new] = numbers.emplace(anchor.key(), numbers.size());
    if (is_new) {
      rule_set.triggers_by_anchor.emplace_back();
      rule_set.tail_of_anchor.push_back(anchor.tail());
      phrases.emplace_back(anchor.text(), entry->second);
    }
    rule_set.triggers_by_anchor[entry->second].push_back(id);
  }
  rule_set.anchors = AnchorSearch(phrases);
}

}  // namespace

Result<Rulebook> Rulebook::load(const catalog::Catalog& catalog) {
  auto data = catalog::read_topic<LogKnowledge>(catalog, "logs");
  if (!data) {
    return fail(data.error());
  }
  if (const auto checked = check_names(catalog, *data); !checked) {
    return fail(checked.error());
  }
  Rulebook rule_set{&catalog, std::move(*data)};
  for (const auto& [name, spec] : rule_set.data.rule) {
    if (const auto added = add_rule(rule_set, name, spec); !added) {
      return fail("the log rule {name}: {reason}", name, added.error().message);
    }
  }
  index_triggers(rule_set);
  constexpr Pattern::Case k_exact = Pattern::Case::exact;
  const LineMarks<Strings>& marks = rule_set.data.marks;
  PatternCompiler compile;
  rule_set.marks = {.harmless = compile(marks.harmless),
                    .warning = compile(marks.warning, k_exact),
                    .recovery = compile(marks.recovery),
                    .raised = compile(marks.raised, k_exact),
                    .raised_below = compile(marks.raised_below, k_exact),
                    .fatal = compile(marks.fatal, k_exact),
                    .may_restart = compile(marks.may_restart, k_exact),
                    .failure = compile(marks.failure),
                    .advice = compile(marks.advice)};
  return compile.status().map([&] { return std::move(rule_set); });
}

}  // namespace gpuready::explain

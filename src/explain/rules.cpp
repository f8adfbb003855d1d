#include "explain/rules.h"

#include "catalog/topics.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

void add_trigger(RuleSet& rule_set, const RuleSpec& spec, Pattern pattern) {
  Anchor anchor(pattern);
  if (rule_set.triggers.empty() || rule_set.triggers.back().rule != rule_set.rules.size() ||
      !rule_set.triggers.back().anchor.merge(anchor)) {
    rule_set.triggers.push_back({rule_set.rules.size(),
                                 spec.judge == Analyzer::xid || spec.judge == Analyzer::cuda_error,
                                 {},
                                 std::move(anchor)});
  }
  RuleSet::Trigger& trigger = rule_set.triggers.back();
  trigger.depends_on_digits =
      trigger.depends_on_digits || pattern.captures("rank") || pattern.captures("task");
  for (const std::string& number : pattern.numbers()) {
    add_once(trigger.numbers, number);
  }
  trigger.patterns.push_back(std::move(pattern));
}

Result<void> add_rule(RuleSet& rule_set, const std::string& name, const RuleSpec& spec) {
  Rule rule{name, spec};
  rule.except = TRY(Pattern::compile(spec.except));
  rule.near = TRY(Pattern::compile(spec.near));
  rule.not_near = TRY(Pattern::compile(spec.not_near));
  rule.reads = TRY(Pattern::compile(spec.reads));
  for (const Strings& choices : spec.with) {
    rule.with.push_back(TRY(Pattern::compile(choices)));
  }
  const Pattern::Case letter_case = spec.exact_case ? Pattern::Case::exact : Pattern::Case::ignored;
  Patterns patterns = TRY(Pattern::compile(spec.match, letter_case));
  for (Pattern& pattern : patterns) {
    if (pattern.anchor().empty()) {
      return fail("each pattern in `match` needs some letters");
    }
    add_trigger(rule_set, spec, std::move(pattern));
  }
  rule_set.rules.push_back(std::move(rule));
  return {};
}

void index_triggers(RuleSet& rule_set) {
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

Result<RuleSet> RuleSet::load(const catalog::Catalog& catalog) {
  RuleSet rule_set{&catalog};
  rule_set.data = TRY(catalog::read_topic<LogKnowledge>(catalog, "logs"));
  TRY(check_names(catalog, rule_set.data));
  for (const auto& [name, spec] : rule_set.data.rule) {
    if (const auto added = add_rule(rule_set, name, spec); !added) {
      return fail("the log rule {name}: {reason}", name, added.error().message);
    }
  }
  index_triggers(rule_set);
  constexpr Pattern::Case k_exact = Pattern::Case::exact;
  const LineMarks<Strings>& marks = rule_set.data.marks;
  rule_set.marks.harmless = TRY(Pattern::compile(marks.harmless));
  rule_set.marks.warning = TRY(Pattern::compile(marks.warning, k_exact));
  rule_set.marks.recovery = TRY(Pattern::compile(marks.recovery));
  rule_set.marks.raised = TRY(Pattern::compile(marks.raised, k_exact));
  rule_set.marks.raised_below = TRY(Pattern::compile(marks.raised_below, k_exact));
  rule_set.marks.fatal = TRY(Pattern::compile(marks.fatal, k_exact));
  rule_set.marks.may_restart = TRY(Pattern::compile(marks.may_restart, k_exact));
  rule_set.marks.failure = TRY(Pattern::compile(marks.failure));
  rule_set.marks.advice = TRY(Pattern::compile(marks.advice));
  return rule_set;
}

}  // namespace gpuready::explain

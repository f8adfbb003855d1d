#include "explain/rules.h"

#include "catalog/topics.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

Result<void> compile_each(std::initializer_list<std::pair<const Strings*, Patterns*>> lists,
                          Pattern::Case letter_case = Pattern::Case::ignored) {
  for (const auto& list : lists) {
    auto patterns = Pattern::compile(*list.first, letter_case);
    if (!patterns) {
      return fail(patterns.error());
    }
    *list.second = std::move(*patterns);
  }
  return {};
}

Result<void> verify_names(const RuleText& text, const Rulebook& book) {
  const bool needs_cause = text.role <= Role::suspect || text.role == Role::hint;
  if ((needs_cause || !text.cause.empty()) && !book.catalog->cause.contains(text.cause)) {
    return fail("'{}' is not a cause", text.cause.text());
  }
  for (const Strings* names : {&text.needs, &text.unless, &text.explains, &text.follows}) {
    for (const std::string& name : *names) {
      if (!book.knowledge.rule.contains(name) &&
          !book.catalog->cause.contains(report::CauseId::from_text(name))) {
        return fail("'{}' is neither a rule nor a cause", name);
      }
    }
  }
  return {};
}

void add_trigger(Rulebook& book, const RuleText& text, Pattern pattern) {
  Anchor anchor(pattern);
  if (book.triggers.empty() || book.triggers.back().rule != book.rules.size() ||
      !book.triggers.back().anchor.absorb(anchor)) {
    book.triggers.push_back({book.rules.size(),
                             text.judge == Judge::xid || text.judge == Judge::cuda_error,
                             {},
                             std::move(anchor)});
  }
  Rulebook::Trigger& trigger = book.triggers.back();
  trigger.minds_digits = trigger.minds_digits || pattern.captures("rank") || pattern.captures("task");
  for (const std::string& number : pattern.numbers()) {
    add_once(trigger.numbers, number);
  }
  trigger.patterns.push_back(std::move(pattern));
}

Result<void> add_rule(Rulebook& book, const std::string& name, const RuleText& text) {
  Rule rule{name, text};
  Patterns triggers;
  const auto compiled =
      verify_names(text, book)
          .and_then([&] {
            return compile_each({{&text.match, &triggers}},
                                text.exact_case ? Pattern::Case::exact : Pattern::Case::ignored);
          })
          .and_then([&] {
            return compile_each({{&text.except, &rule.except},
                                 {&text.near, &rule.near},
                                 {&text.not_near, &rule.not_near},
                                 {&text.reads, &rule.reads}});
          });
  if (!compiled) {
    return fail(compiled.error());
  }
  for (const Strings& choices : text.with) {
    if (const auto added = compile_each({{&choices, &rule.with.emplace_back()}}); !added) {
      return fail(added.error());
    }
  }
  for (Pattern& pattern : triggers) {
    if (pattern.anchor().empty()) {
      return fail("each pattern in `match` needs some letters");
    }
    add_trigger(book, text, std::move(pattern));
  }
  book.rules.push_back(std::move(rule));
  return {};
}

void index_triggers(Rulebook& book) {
  AnchorSearch::Phrases phrases;
  std::map<decltype(std::declval<Anchor>().key()), std::uint32_t> numbers;
  for (std::uint32_t id = 0; id < book.triggers.size(); ++id) {
    const Anchor& anchor = book.triggers[id].anchor;
    const auto [entry, is_new] = numbers.emplace(anchor.key(), numbers.size());
    if (is_new) {
      book.triggers_by_anchor.emplace_back();
      book.tail_of_anchor.push_back(anchor.tail());
      phrases.emplace_back(anchor.text(), entry->second);
    }
    book.triggers_by_anchor[entry->second].push_back(id);
  }
  book.anchors = AnchorSearch(phrases);
}

}  // namespace

Result<Rulebook> Rulebook::load(const catalog::Catalog& catalog) {
  auto knowledge = catalog::read_topic<LogKnowledge>(catalog, "logs");
  if (!knowledge) {
    return fail(knowledge.error());
  }
  Rulebook book{&catalog, std::move(*knowledge)};
  for (const auto& [name, text] : book.knowledge.rule) {
    if (const auto added = add_rule(book, name, text); !added) {
      return fail("the log rule {}: {}", name, added.error().message);
    }
  }
  for (const auto& [name, owner] : book.knowledge.symbol_owner) {
    if (!catalog.cause.contains(owner.cause)) {
      return fail("the symbol owner {}: '{}' is not a cause", name, owner.cause.text());
    }
  }
  for (const auto& [code, error] : book.knowledge.cuda_error) {
    if (!catalog.cause.contains(error.cause)) {
      return fail("the CUDA error {}: '{}' is not a cause", code, error.cause.text());
    }
  }
  const LineMarks& marks = book.knowledge.marks;
  return compile_each({{&marks.harmless, &book.harmless},
                       {&marks.recovery, &book.recovery},
                       {&marks.failure, &book.failure},
                       {&marks.advice, &book.advice}})
      .and_then([&] {
        return compile_each({{&marks.warning, &book.warning},
                             {&marks.raised, &book.raised},
                             {&marks.raised_below, &book.raised_below},
                             {&marks.fatal, &book.fatal},
                             {&marks.may_restart, &book.may_restart}},
                            Pattern::Case::exact);
      })
      .map([&] {
        index_triggers(book);
        return std::move(book);
      });
}

}  // namespace gpuready::explain

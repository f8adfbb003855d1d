#include "catalog/manual.h"
#include "cli/output.h"
#include "formats/json.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

struct ListedCause {
  std::string id;
  std::string title;
  std::string explanation;
  std::vector<report::Fix> fix;
  GPUREADY_FIELDS(id, title, explanation, fix)

  std::string prose() const {
    return join({title, explanation, join(mapped(fix, [](const report::Fix& one) { return one.text; }), " ")},
                " ");
  }
};

struct ListedWord {
  std::string word;
  std::string meaning;
  GPUREADY_FIELDS(word, meaning)
};

report::Section cause_page(const ListedCause& cause) {
  report::Section section{cause.id, {{"What", cause.title}, {"Why", cause.explanation}}};
  for (const report::Fix& fix : cause.fix) {
    section.rows.push_back({"Fix", fix.text});
    if (fix.command) {
      section.rows.push_back({"", "$ " + *fix.command});
    }
  }
  return section;
}

Suggestions suggest_causes_and_words(const catalog::Catalog& catalog) {
  Suggestions suggestions = suggest_causes(catalog);
  append(suggestions,
         suggest_keys(catalog::ManualKnowledge::load(catalog).value_or(catalog::ManualKnowledge()).word));
  return suggestions;
}

class CausesCommand final : public Subcommand {
public:
  std::string name() const override { return "causes"; }
  std::string help() const override { return "Explain a finding or a technical word, or list them all"; }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{{"id", "ID", "A finding's [id], or a word such as NCCL or 'compute capability'",
                             &m_id, suggest_causes_and_words}};
    append(flags, m_output.flags());
    return flags;
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    return m_output.validate(catalog)
        .and_then([&] { return catalog::ManualKnowledge::load(catalog); })
        .and_then([&](const catalog::ManualKnowledge& manual) { return look_up(manual, catalog); })
        .and_then([&](const report::Report& report) { return m_output.print(report, catalog); });
  }

private:
  Result<report::Report> look_up(const catalog::ManualKnowledge& manual,
                                 const catalog::Catalog& catalog) const {
    // As it was copied from a report, brackets and all.
    const std::string wanted = lower(replace_all(replace_all(m_id.value_or(""), "[", ""), "]", ""));
    std::vector<ListedCause> causes;
    for (const auto& [id, cause] : catalog.cause) {
      if (!m_id || lower(id.text()) == wanted) {
        causes.push_back({id.text(), cause.title, cause.explanation, manual.sample_fixes(cause)});
      }
    }
    const auto is_wanted = [&](const std::string& word) { return !m_id || lower(word) == wanted; };
    const Strings names = m_id && !causes.empty() ? manual.words_in(causes.front().prose())
                                                  : filtered(manual.all_words(), is_wanted);
    if (causes.empty() && names.empty()) {
      return fail("{}", unknown_cause(m_id.value_or(""), catalog));
    }
    const auto glossary = mapped(names, [&](const std::string& word) {
      return ListedWord{word, manual.word.at(word)};
    });
    report::Report report{.attachments = {{"causes", formats::json_text(formats::encode(causes))},
                                          {"words", formats::json_text(formats::encode(glossary))}}};
    if (!m_id) {
      report.sections = {{.rows = mapped(causes,
                                         [](const ListedCause& c) {
                                           return report::Row{c.id, c.title};
                                         })},
                         {.rows = {{"Words", join(names, ", ")}}}};
      return report;
    }
    report.sections = mapped(causes, cause_page);
    report.sections.push_back({causes.empty() ? "" : "Words", mapped(glossary, [](const ListedWord& entry) {
                                 return report::Row{entry.word, entry.meaning};
                               })});
    return report;
  }

  std::optional<std::string> m_id;
  Output m_output;
};

}  // namespace

SubcommandPointer make_causes_command() {
  return std::make_unique<CausesCommand>();
}

}  // namespace gpuready::cli

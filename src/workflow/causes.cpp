#include "catalog/manual.h"
#include "formats/json.h"
#include "util/ranges.h"
#include "util/spelling.h"
#include "workflow/commands.h"

namespace gpuready::workflow {
namespace {

struct ListedCause {
  std::string id;
  std::string title;
  std::string explanation;
  std::vector<report::Fix> fix;
  GPUREADY_FIELDS(id, title, explanation, fix)
};

struct ListedWord {
  std::string word;
  std::string meaning;
  GPUREADY_FIELDS(word, meaning)
};

report::Section cause_section(const ListedCause& cause) {
  report::Section section{cause.id, {{tr("What"), cause.title}, {tr("Why"), cause.explanation}}};
  for (const report::Fix& fix : cause.fix) {
    section.rows.push_back({tr("Fix"), fix.text});
    if (fix.command) {
      section.rows.push_back({"", "$ " + *fix.command});
    }
  }
  return section;
}

Strings glossary_words_in(const ListedCause& cause, const catalog::ManualKnowledge& manual) {
  Strings texts{cause.title, cause.explanation};
  append(texts, mapped(cause.fix, [](const report::Fix& fix) { return fix.text; }));
  return manual.words_in(join(texts, " "));
}

}  // namespace

Result<report::Report> run_causes(const std::optional<std::string>& name, const catalog::Catalog& catalog) {
  const auto manual = TRY(catalog::ManualKnowledge::load(catalog));
  // An id that was copied from a report has brackets.
  const std::string wanted = lower(replace_all(replace_all(name.value_or(""), "[", ""), "]", ""));
  const auto is_wanted = [&](const std::string& each) { return !name || lower(each) == wanted; };
  std::vector<ListedCause> causes;
  for (const auto& [id, cause] : catalog.cause) {
    if (is_wanted(id.text())) {
      causes.push_back({id.text(), cause.title, cause.explanation, manual.sample_fixes(cause)});
    }
  }
  const Strings terms = name && !causes.empty() ? glossary_words_in(causes.front(), manual)
                                                : filtered(manual.all_words(), is_wanted);
  if (causes.empty() && terms.empty()) {
    return fail(unknown_cause_error(name.value_or(""), catalog));
  }
  const auto glossary = mapped(terms, [&](const auto& word) {
    return ListedWord{word, manual.word.at(word)};
  });
  report::Report report{.attachments = {{"causes", formats::json_text(formats::encode(causes))},
                                        {"words", formats::json_text(formats::encode(glossary))}}};
  if (name) {
    const auto word_row = [](const ListedWord& entry) { return report::Row{entry.word, entry.meaning}; };
    report.sections = mapped(causes, cause_section);
    report.sections.push_back({causes.empty() ? "" : tr("Words"), mapped(glossary, word_row)});
  } else {
    const auto title_row = [](const ListedCause& cause) { return report::Row{cause.id, cause.title}; };
    report.sections = {{.rows = mapped(causes, title_row)}, {.rows = {{tr("Words"), join(terms, ", ")}}}};
  }
  return report;
}

Error unknown_cause_error(const std::string& id, const catalog::Catalog& catalog) {
  const Strings ids = mapped(catalog.cause, [](const auto& entry) { return entry.first.text(); });
  const Strings similar = filtered(ids, [&](const std::string& known) {
    return any(split(id, '-'),
               [&](std::string_view word) { return word.size() > 2 && contains(known, word); });
  });
  std::string advice = did_you_mean(id, ids);
  if (advice.empty() && !similar.empty()) {
    advice = tr("Similar ones are {ids}.", format_list(similar));
  }
  return {join_sentences(
      {tr("{id}: there is no such cause.", id), advice, tr("`gpuready causes` lists them all")})};
}

}  // namespace gpuready::workflow

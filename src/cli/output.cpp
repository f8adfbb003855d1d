#include "cli/output.h"

#include <unistd.h>

#include "catalog/redactor.h"
#include "os/host.h"
#include "os/process.h"
#include "util/message.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::cli {

std::vector<Flag> Output::flags() {
  return in_group(
      "The report",
      {{"--json", "", "Print the report as JSON", &m_json},
       {"--markdown", "", "Print the report as Markdown", &m_markdown},
       {"--ignore", "ID", "Leave out the findings with this [id], also from the exit status; may be repeated",
        &m_ignored, suggest_causes}});
}

std::vector<report::CauseId> Output::ignored_ids() const {
  std::vector<report::CauseId> ids;
  for (const std::string& list : m_ignored) {
    for (const std::string_view id : split(list, ',')) {
      add_once(ids, report::CauseId::from_text(trim(id)));
    }
  }
  return ids;
}

Result<void> Output::validate(const catalog::Catalog& catalog) const {
  if (m_json && m_markdown) {
    return fail("--json and --markdown cannot be used together");
  }
  for (const report::CauseId& id : ignored_ids()) {
    if (!catalog.cause.contains(id)) {
      return fail("--ignore {}", unknown_cause(id.text(), catalog));
    }
  }
  return {};
}

bool Output::has_error(report::Report report) const {
  report.ignore(ignored_ids());
  return report.count(report::Severity::error) > 0;
}

Result<int> Output::print(report::Report report, const catalog::Catalog& catalog) const {
  report.ignore(ignored_ids());
  report.sort_worst_first();
  catalog.explain(report);
  const std::string text =
      m_json       ? report::render_json(report)
      : m_markdown ? report::render_markdown(catalog::Redactor(catalog, os::all_variables()).report(report))
                   : report::render_terminal(report, style_of(STDOUT_FILENO));
  return print_output(text).map([&] { return report.count(report::Severity::error) > 0 ? 1 : 0; });
}

report::TerminalStyle style_of(int descriptor) {
  constexpr std::size_t k_narrowest = 24;
  constexpr std::size_t k_widest = 110;
  const auto width = os::terminal_width(descriptor);
  if (!width) {
    return {};
  }
  const auto columns = parse_integer(os::variable("COLUMNS").value_or(""));
  return {!os::variable("NO_COLOR") && os::variable("TERM") != "dumb",
          std::clamp<std::size_t>(columns > 0 ? *columns : *width, k_narrowest, k_widest)};
}

Result<void> print_output(std::string_view text) {
  if (!os::write_all(STDOUT_FILENO, text)) {
    return fail("cannot write to standard output: {}", os::system_error_text());
  }
  return {};
}

std::string unknown_cause(const std::string& id, const catalog::Catalog& catalog) {
  Strings similar;
  for (const auto& entry : catalog.cause) {
    const std::string& known = entry.first.text();
    if (any(split(id, '-'),
            [&](std::string_view word) { return word.size() > 2 && contains(known, word); })) {
      similar.push_back(known);
    }
  }
  const std::string guess =
      did_you_mean(id, mapped(catalog.cause, [](const auto& entry) { return entry.first.text(); }));
  return fmt::format("{}: there is no such cause{}.{} `gpuready causes` lists them all", id,
                     similar.empty() || !guess.empty() ? "" : "; similar ones are " + format_list(similar),
                     guess.empty() ? "" : " " + guess);
}

}  // namespace gpuready::cli

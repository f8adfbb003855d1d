#include "cli/output.h"

#include <unistd.h>

#include "catalog/redactor.h"
#include "cli/flag_values.h"
#include "os/process.h"
#include "os/terminal.h"
#include "os/variables.h"
#include "workflow/commands.h"

namespace gpuready::cli {

std::vector<Flag> Output::flags() {
  return in_group(tr("The report"),
                  {{"--json", "", tr("Print the report as JSON"), &m_json},
                   {"--markdown", "", tr("Print the report as Markdown"), &m_markdown},
                   {"--ignore", "ID",
                    tr("Leave out the findings with this [id], also from the exit status; may be repeated"),
                    &m_ignored, suggest_causes}});
}

std::vector<report::CauseId> Output::ignored_ids() const {
  std::vector<report::CauseId> ids;
  for (const std::string& list : m_ignored) {
    for (const std::string& id : names_in_list(list)) {
      add_once(ids, report::CauseId::from_text(id));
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
      return fail(Error{"--ignore " + workflow::unknown_cause_error(id.text(), catalog).message});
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
  std::string text;
  if (m_json) {
    text = report::render_json(report);
  } else if (m_markdown) {
    text = report::render_markdown(catalog::Redactor(catalog, os::all_variables()).report(report));
  } else {
    text = report::render_terminal(report, style_of(STDOUT_FILENO));
  }
  return print_output(text).map([&] { return report.count(report::Severity::error) > 0 ? 1 : 0; });
}

Result<int> Output::run_and_print(const catalog::Catalog& catalog,
                                  const std::function<Result<report::Report>()>& work) const {
  TRY(validate(catalog));
  return print(TRY(work()), catalog);
}

report::TerminalStyle style_of(int descriptor) {
  constexpr std::size_t k_min_width = 24;
  constexpr std::size_t k_max_width = 110;
  const auto width = os::terminal_width(descriptor);
  if (!width) {
    return {};
  }
  const auto columns = parse_integer(os::variable("COLUMNS").value_or(""));
  return {!os::variable("NO_COLOR") && os::variable("TERM") != "dumb",
          std::clamp<std::size_t>(columns > 0 ? *columns : *width, k_min_width, k_max_width)};
}

Result<void> print_output(std::string_view text) {
  if (!os::write_all(STDOUT_FILENO, text)) {
    return fail("cannot write to standard output: {reason}", os::system_error_text());
  }
  return {};
}

Result<int> print_and_succeed(std::string_view text) {
  return print_output(text).map([] { return 0; });
}

}  // namespace gpuready::cli

#pragma once

#include "cli/command.h"
#include "report/render.h"

namespace gpuready::cli {

// The flags of every command that gives a report.
class Output {
public:
  std::vector<Flag> flags();
  // To be called before the work, so that a mistyped flag costs no time.
  Result<void> validate(const catalog::Catalog& catalog) const;
  std::vector<report::CauseId> ignored_ids() const;
  bool is_for_people() const { return !m_json && !m_markdown; }

  // Whether the report has an error that --ignore does not name.
  bool has_error(report::Report report) const;
  // Prints the report on standard output and returns the exit status.
  Result<int> print(report::Report report, const catalog::Catalog& catalog) const;

private:
  bool m_json = false;
  bool m_markdown = false;
  Strings m_ignored;
};

report::TerminalStyle style_of(int descriptor);
Result<void> print_output(std::string_view text);
// For an id that the catalogue does not have.
std::string unknown_cause(const std::string& id, const catalog::Catalog& catalog);

}  // namespace gpuready::cli

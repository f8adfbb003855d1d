#pragma once

#include <functional>

#include "cli/command.h"
#include "report/render.h"

namespace gpuready::cli {

// The flags of every command that gives a report.
class Output {
public:
  std::vector<Flag> flags();
  // Call it before the work, so that a mistyped flag is reported at once.
  Result<void> validate(const catalog::Catalog& catalog) const;
  std::vector<report::CauseId> ignored_ids() const;
  bool is_for_people() const { return !m_json && !m_markdown; }

  // Whether the report has an error that --ignore does not name.
  bool has_error(report::Report report) const;
  // Prints the report on standard output and returns the exit status.
  Result<int> print(report::Report report, const catalog::Catalog& catalog) const;
  // Validates the flags, does the work and prints its report.
  Result<int> run_and_print(const catalog::Catalog& catalog,
                            const std::function<Result<report::Report>()>& work) const;

private:
  bool m_json = false;
  bool m_markdown = false;
  Strings m_ignored;
};

report::TerminalStyle style_of(int descriptor);
Result<void> print_output(std::string_view text);
// Like print_output, and returns the exit status 0.
Result<int> print_and_succeed(std::string_view text);

}  // namespace gpuready::cli

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/arguments.h"
#include "report/report.h"

namespace gpuready::catalog {

// A fix is offered when the finding has a value for each of its {placeholders}, and for `when`, and none
// for `unless`. Its command is an `action` applied to the arguments in `with`, or else a template.
struct FixTemplate {
  std::string text;
  std::optional<std::string> command;
  std::optional<report::FixKey> when;
  std::optional<report::FixKey> unless;
  std::optional<report::Action> action;
  Strings with;
  GPUREADY_FIELDS(text, command, when, unless, action, with)
};

// What `gpuready fix` does about a cause. Reports point to it where it chooses versions.
GPUREADY_ENUM(RepairKind, none, versions, other)

struct Cause {
  std::string title;
  std::string explanation;
  std::vector<FixTemplate> fix;
  // A value that is not of the kind given here counts as missing.
  std::map<report::FixKey, report::ArgumentKind> kinds;
  RepairKind repair = RepairKind::none;
  bool repairs_warnings = false;  // otherwise only errors are repaired
  GPUREADY_FIELDS(title, explanation, fix, kinds, repair, repairs_warnings)

  std::vector<report::Fix> fixes_for(const report::FixValues& values,
                                     const std::vector<report::Remedy>& remedies = {}) const;
  // The fixes that change a variable or remove a lock, without those whose values are only examples.
  std::vector<report::Remedy> shell_remedies(const report::FixValues& values) const;
  // Every fix, with placeholders shown as <name>.
  std::vector<report::Fix> general_fixes() const;
};

// Nothing if a value is missing. Text between backticks may be pasted, so its values are quoted as in a
// command.
std::optional<std::string> fill_sentence(std::string_view sentence, const report::FixValues& values);

}  // namespace gpuready::catalog

#include "repair/repair_report.h"

#include "catalog/cause_ids.h"
#include "formats/json.h"
#include "report/arguments.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

std::string describe_versions(const Change& change) {
  if (!change.to) {
    return tr("Remove {version}.", change.from.value_or(""));
  }
  if (!change.from) {
    return tr("Add {version}.", *change.to);
  }
  if (change.is_reinstall()) {
    return change.url.empty() && change.source != ChangeSource::conda
               ? tr("Install {version} again.", *change.to)
               : tr("Install another build of {version}.", *change.to);
  }
  if (change.years_back > 1) {
    return tr_plural("From {old} to {new}, which is {count} year older, so check your own code.",
                     "From {old} to {new}, which is {count} years older, so check your own code.",
                     change.years_back, *change.from, *change.to);
  }
  return tr("From {old} to {new}.", *change.from, *change.to);
}

std::string describe_source(const Change& change) {
  if (!change.to) {
    return "";
  }
  const std::string size = change.download_bytes
                               ? tr("Download: {size}.", format_bytes(*change.download_bytes))
                               : tr("The size of the download is not known.");
  if (change.source == ChangeSource::build) {
    return join_sentences({size, change.builds_with_torch
                                     ? tr("It is compiled against your torch, which can take long.")
                                     : tr("It is built from its source.")});
  }
  return join_sentences({size, change.source == ChangeSource::conda ? tr("conda makes this change.") : ""});
}

std::string describe_project_edit(const Change& change) {
  return join_sentences({change.project_list.empty()
                             ? ""
                             : tr("It is added to {list} in pyproject.toml.",
                                  replace_all(change.project_list.substr(1), "/", ".")),
                         change.adds_source ? tr("Its source is written into pyproject.toml.") : ""});
}

std::string describe_variable(const std::string& name, const plan::ShellSettings& settings) {
  if (const std::string* value = find_mapped(settings.set, name)) {
    return tr("Save the value {value} in the project.", *value);
  }
  if (const Strings* folders = find_mapped(settings.prepend, name)) {
    return tr("Save in the project that it starts with {folder}.", join(*folders, ":"));
  }
  return tr("Save in the project that it is cleared.");
}

}  // namespace

void attach_summary(const RepairSummary& summary, report::Report& report) {
  report.attachments["repair"] = formats::json_text(formats::encode(summary));
}

report::Section describe_changes(const std::string& title, const Changes& changes, const ShellPlan& shell,
                                 const RepairInputs& inputs) {
  report::Section section{title};
  std::int64_t total = 0;
  for (const auto& [name, change] : changes) {
    section.rows.push_back({name, join_sentences({describe_versions(change), describe_source(change),
                                                  describe_project_edit(change), change.reason})});
    total += change.download_bytes.value_or(0);
  }
  for (const auto& [name, reason] : shell.reasons) {
    section.rows.push_back(
        has(shell.locks, name)
            ? report::Row{tr("Build lock"), join_sentences({tr("Remove {path}.", name), reason})}
            : report::Row{name, join_sentences({describe_variable(name, shell.settings), reason})});
  }
  if (changes.size() > 1 && total > 0) {
    section.rows.push_back(
        {tr("Downloads"), tr("{size} in all, less what is in the cache.", format_bytes(total))});
  }
  if (!changes.empty() && !inputs.locked.empty()) {
    section.rows.push_back({tr("Project"), tr("{path} follows, so that `uv sync` keeps the repair.",
                                              inputs.managed.lock_path())});
  } else if (!changes.empty() && !inputs.project.locked.empty()) {
    section.rows.push_back(
        {tr("Project"),
         tr("Its lock file stays as it is. Installing from that file takes the repair back.")});
  }
  return section;
}

std::vector<report::Row> describe_next_steps(const ShellPlan& shell, const RepairInputs& inputs,
                                             const UndoRecord& record) {
  std::vector<report::Row> rows;
  if (!shell.settings.empty()) {
    // untranslated: a command
    const std::string command =
        fmt::format("eval \"$(gpuready env --dir {})\"", report::pasteable_word(*inputs.project_folder));
    rows.push_back(
        {tr("Variables"), tr("`gpuready run` sets them. For this shell, run `{command}`.", command)});
  }
  rows.push_back({tr("Undo"), tr("`gpuready fix --undo --python {environment}` puts the old files back. They "
                                 "take {size} in {folder}.",
                                 report::pasteable_word(inputs.python.prefix), format_bytes(record.size()),
                                 record.folder())});
  return rows;
}

void offer_repair(const Strings& typed, const std::vector<Fault>& cured, report::Report& report) {
  const Strings words = filtered(typed, [](const std::string& word) {
    return !has(Strings{"--dry-run", "--json", "--markdown"}, word);
  });
  const std::string command = "gpuready " + join(mapped(words, report::pasteable_word), " ");
  report.success = report.failure = tr("Nothing was changed. To make this repair, run `{command}`.", command);
  for (report::Finding& finding : report.findings) {
    if (any(cured, [&](const Fault& fault) {
          return fault.finding.id == finding.id && fault.finding.subject == finding.subject;
        })) {
      finding.fix = {{tr("Make the repair above. It can be undone."), command}};
      finding.has_all_fixes = true;
    }
  }
}

std::vector<report::Finding> describe_unreachable(const std::map<std::string, std::string>& reasons) {
  return mapped(reasons, [](const auto& entry) {
    return report::Finding{cause::index_unreachable,
                           report::Severity::error,
                           without_credentials(entry.first),
                           tr("It cannot be reached, so its releases could not be tried."),
                           {entry.second},
                           {{fix::no_bundle, {}}}};
  });
}

report::Finding describe_failure(const install::StepFailure& failure) {
  const Error* error = std::get_if<Error>(&failure);
  const install::UvFailure known =
      error != nullptr ? install::classify_failure(*error) : std::get<install::UvFailure>(failure);
  report::Finding finding{cause::install_failed, report::Severity::error,
                          known.package.empty() ? tr("the repair") : known.package,
                          tr("A change could not be made, and was taken back."), known.evidence};
  if (known.kind == install::UvFailure::Kind::disk_full) {
    finding.id = cause::disk_full;
  } else if (known.kind == install::UvFailure::Kind::unreachable) {
    finding.id = cause::index_unreachable;
    finding.values[fix::no_bundle] = {};
  }
  return finding;
}

}  // namespace gpuready::repair

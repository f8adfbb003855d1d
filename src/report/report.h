#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/catalog_name.h"
#include "report/remedy.h"
#include "util/fields.h"
#include "util/text.h"

namespace gpuready::report {

// An error will fail, a warning may fail or costs time, and a note informs.
GPUREADY_ENUM(Severity, error, warning, note)

// The translated word. name_of() gives the one for programs.
std::string severity_label(Severity severity);

struct Fix {
  std::string text;
  std::optional<std::string> command;
  GPUREADY_FIELDS(text, command)
};

// The values of the {placeholders} and conditions of a cause's fixes. Each string is one untrusted argument.
using FixValues = std::map<FixKey, Strings>;

// A place in one of the user's files. Lines count from 1.
struct Location {
  std::string file;
  int line = 1;
  GPUREADY_FIELDS(file, line)

  bool operator==(const Location&) const = default;
  // "job.sh:12", as editors and terminals recognise it.
  std::string text() const;
};

struct Finding {
  CauseId id;
  Severity severity = Severity::error;
  std::string subject;
  std::string summary;
  Strings evidence;
  FixValues values;
  // The catalogue supplies these two.
  std::string explanation;
  std::vector<Fix> fix;
  // The actions on packages that the cause's fixes may offer. See needs_installer().
  std::vector<Remedy> remedies;
  std::optional<Location> location;
  // The ranks of a running job that it is about. The first is the one to blame.
  std::vector<int> ranks;
  bool has_all_fixes = false;  // the catalogue adds none to `fix`
  GPUREADY_FIELDS(id, severity, subject, summary, evidence, explanation, fix, location, ranks)
};

// A finding as it is sent between our own processes, with the members that the JSON report leaves out.
struct FindingRecord {
  Finding finding;
  FixValues values;
  std::vector<Remedy> remedies;
  GPUREADY_FIELDS(finding, values, remedies)

  static FindingRecord of(const Finding& finding) { return {finding, finding.values, finding.remedies}; }
  Finding whole() const;
};

struct Skipped {
  CauseId id;
  std::string reason;
  GPUREADY_FIELDS(id, reason)
};

struct Row {
  std::string label;
  std::string text;
  GPUREADY_FIELDS(label, text)
};

struct Section {
  std::string title;
  std::vector<Row> rows;
  Strings drawing;  // never wrapped
  GPUREADY_FIELDS(title, rows, drawing)
};

struct Report {
  std::vector<Section> sections;
  std::vector<Finding> findings;
  std::vector<Skipped> skipped;
  std::vector<CauseId> ignored;
  // The verdict if there is no error.
  std::string success;
  // The verdict if there is an error. The default is "Not ready".
  std::string failure;
  // Further members of the JSON report, such as "plan", as JSON text.
  std::map<std::string, std::string> attachments;

  void add(Finding finding) { findings.push_back(std::move(finding)); }
  void skip(const std::vector<CauseId>& ids, const std::string& reason);
  void merge(Report other);
  // Removes the findings with these causes. The verdict lists the causes that were removed.
  void ignore(const std::vector<CauseId>& ids);
  void sort_worst_first();

  std::size_t count(Severity severity) const;
  bool has_finding(const CauseId& id) const;
  std::string verdict() const;
  // One row for each reason, labelled with the ids that it applies to.
  std::vector<Row> skipped_by_reason() const;
};

}  // namespace gpuready::report

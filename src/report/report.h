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

struct Fix {
  std::string text;
  std::optional<std::string> command;
  GPUREADY_FIELDS(text, command)
};

// What fills the {placeholders} of a cause's fixes. Each string is one argument, and none is trusted.
using FixValues = std::map<FixKey, Strings>;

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
  // What the cause's fixes may offer, beside the actions that need only arguments.
  std::vector<Remedy> remedies;
  GPUREADY_FIELDS(id, severity, subject, summary, evidence, explanation, fix)
};

// A finding on its way to another of our processes, with what the public JSON leaves out.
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
  // What the verdict says when there is no error.
  std::string success;
  // What it says when there is one, in place of "Not ready".
  std::string failure;
  // Further members of the JSON report, such as "plan", as JSON text.
  std::map<std::string, std::string> attachments;

  void add(Finding finding) { findings.push_back(std::move(finding)); }
  void skip(const std::vector<CauseId>& ids, const std::string& reason);
  void merge(Report other);
  // Drops the causes in `ids`, which the verdict then mentions.
  void ignore(const std::vector<CauseId>& ids);
  void sort_worst_first();

  std::size_t count(Severity severity) const;
  bool has_finding(const CauseId& id) const;
  std::string verdict() const;
  // One row for each reason, labelled with the ids that it applies to.
  std::vector<Row> skipped_by_reason() const;
};

}  // namespace gpuready::report

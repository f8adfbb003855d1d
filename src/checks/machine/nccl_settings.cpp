// NCCL silently ignores a name or value that it does not understand, and settings that cancel each other.
// This check compares each setting with data/nccl.toml, for the NCCL version that a job would load.
#include <bit>
#include <map>

#include "checks/fix_values.h"
#include "checks/folding.h"
#include "checks/nccl_version.h"
#include "checks/registry.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// NCCL's settings, indexed so that thousands of misspelt names can be corrected quickly.
class NcclNames {
public:
  explicit NcclNames(const catalog::NcclKnowledge& knowledge) {
    for (const std::string& suffix : knowledge.names) {
      add("NCCL_" + suffix, "");
    }
    for (const auto& [version, suffixes] : knowledge.added) {
      for (const std::string& suffix : suffixes) {
        add("NCCL_" + suffix, version);
      }
    }
  }

  bool knows(const std::string& name) const { return m_first_versions.contains(name); }
  // The first version with this NAME or NAME=value. Empty if every version has it, or none does.
  std::string first_version(const std::string& setting) const { return mapped_or(m_first_versions, setting); }

  // The setting that a misspelt name probably means.
  std::optional<std::string> nearest(const std::string& name) const {
    for (const std::string& form : normalized_forms(name)) {
      if (const std::string* found = find_mapped(m_by_normalized_form, form)) {
        return *found;
      }
    }
    std::optional<std::string> nearest;
    std::size_t limit = name.size() > 12 ? 3 : 2;
    const std::uint64_t pairs = letter_pairs(name);
    for (const Spelling& known : m_spellings) {
      // One edit removes at most two pairs of letters and adds two, which rules out most names cheaply.
      if (known.name.size() + limit <= name.size() || name.size() + limit <= known.name.size() ||
          static_cast<std::size_t>(std::popcount(pairs ^ known.pairs)) + 4 > 4 * limit) {
        continue;
      }
      if (const std::size_t distance = edit_distance(name, known.name); distance < limit) {
        limit = distance;
        nearest = known.name;
      }
    }
    return nearest;
  }

private:
  struct Spelling {
    std::string name;
    std::uint64_t pairs = 0;
  };

  // A hash set of the pairs of adjacent letters, as 64 bits.
  static std::uint64_t letter_pairs(std::string_view name) {
    std::uint64_t pairs = 0;
    for (std::size_t i = 1; i < name.size(); ++i) {
      const int hash = static_cast<unsigned char>(name[i - 1]) * 37 + static_cast<unsigned char>(name[i]);
      pairs |= std::uint64_t{1} << hash % 64;
    }
    return pairs;
  }

  // Names share a form if they differ only in the order of words, or only in case and underscores.
  static Strings normalized_forms(std::string_view name) {
    Strings parts = mapped(split(name, '_'), [](std::string_view part) { return std::string(part); });
    std::sort(parts.begin(), parts.end());
    return {join(parts, "_"), replace_all(lower(name), "_", "")};
  }

  void add(const std::string& setting, const std::string& version) {
    m_first_versions.emplace(setting, version);
    if (!contains(setting, "=")) {
      m_spellings.push_back({setting, letter_pairs(setting)});
      for (const std::string& form : normalized_forms(setting)) {
        m_by_normalized_form.emplace(form, setting);
      }
    }
  }

  std::map<std::string, std::string> m_first_versions;
  std::map<std::string, std::string> m_by_normalized_form;
  std::vector<Spelling> m_spellings;
};

class NcclSettingsChecker {
public:
  NcclSettingsChecker(const CheckInput& input, Report& report) : m_input(input), m_report(report) {}

  void run() {
    check_conflicts();
    for (const auto& [name, setting] : m_nccl.settings) {
      check_name(name, setting);
      check_value(name, setting);
    }
    for (const auto& [name, value] : m_input.snapshot.variables) {
      if (name.starts_with("NCLL_") || name.starts_with("nccl_")) {
        check_name(name, {.value = value, .in_library = false});
      }
    }
    for (const auto& [severity, names] : m_names_by_severity) {
      if (names.size() > k_max_findings) {
        m_report.add(
            {cause::nccl_setting_ignored,
             severity,
             tr_plural("{count} more setting", "{count} more settings", names.size() - k_max_findings),
             tr("NCCL may not understand these either."),
             {format_list(Strings(names.begin() + k_max_findings, names.end()), 10)}});
      }
    }
    check_line_endings();
    check_ignored_lines();
  }

private:
  static constexpr std::size_t k_max_findings = 20;

  // Most jobs set nothing, and need no index.
  const NcclNames& names() { return m_names ? *m_names : m_names.emplace(m_known); }

  void add(const std::string& name, Severity severity, std::string summary, report::FixValues values = {}) {
    Strings& reported = m_names_by_severity[severity];
    reported.push_back(name);
    if (reported.size() <= k_max_findings) {
      m_report.add({cause::nccl_setting_ignored,
                    severity,
                    name,
                    std::move(summary),
                    {m_input.snapshot.describe_variable(name)},
                    std::move(values)});
    }
  }

  // Why this NAME or NAME=value is too new for the NCCL here, if it is.
  std::optional<std::string> why_too_new(const std::string& setting) {
    const std::string since = names().first_version(setting);
    if (!formats::is_older(m_nccl.version.value_or(""), since)) {
      return std::nullopt;
    }
    return tr("NCCL knows this from version {first} on, and the one here is {installed}.", since,
              *m_nccl.version);
  }

  void check_name(const std::string& name, const snapshot::NcclSetting& setting) {
    if (setting.in_library == true || matches_any(m_known.others_names, name)) {
      return;
    }
    if (names().knows(name)) {
      if (const auto reason = why_too_new(name)) {
        add(name, Severity::note, *reason);
      }
      return;
    }
    const auto meant = names().nearest(name);
    if (m_is_newer_than_catalog && !setting.in_library.has_value()) {
      Strings sentences{tr("NCCL {known} has no such setting, though the {installed} here may.",
                           formats::major_minor(m_known.newest), *m_nccl.version)};
      if (meant) {
        sentences.push_back(tr("If not, {name} is probably meant.", *meant));
      }
      add(name, Severity::note, join_sentences(sentences));
    } else if (meant) {
      report::FixValues values = setting_values(m_input.snapshot, name);
      values[fix::assignment] = {*meant + "=" + setting.value};
      add(name, Severity::warning, tr("NCCL has no such setting; {name} is probably meant.", *meant), values);
    } else {
      add(name, Severity::note,
          tr("NCCL {version} has no such setting, though a plugin or a newer NCCL may.",
             formats::major_minor(m_is_newer_than_catalog ? *m_nccl.version : m_known.newest)));
    }
  }

  void check_value(const std::string& name, const snapshot::NcclSetting& setting) {
    const std::string& value = setting.value;
    // check_line_endings() reports carriage returns, once for the file.
    if (value.empty() || (setting.file && contains(value, "\r"))) {
      return;
    }
    const auto add_misread = [&](const std::string& reason) {
      add(name, Severity::warning, reason, {{fix::misread, {}}});
    };
    const bool numeric = !trim(value).empty() && is_digit(trim(value).front());
    if (setting.file && !numeric &&
        (value != unquote(value) || value != trim(value) || contains(value, " #"))) {
      add_misread(tr("NCCL keeps quotes, spaces and comments as part of the value."));
    } else if (matches_any(m_known.switches, name) && !numeric && value.front() != '-') {
      add_misread(tr("NCCL reads this as a number, so only 0 or 1 has an effect."));
    } else if (name.ends_with("_FILE") && value.starts_with('~')) {
      add_misread(tr("NCCL does not expand ~ in a path."));
    } else if (m_known.choices.contains(name) && !(numeric && name.ends_with("_LEVEL"))) {
      const Strings& choices = m_known.choices.at(name);
      const std::string* choice =
          first(choices, [&](const std::string& known) { return lower(known) == lower(value); });
      if (choice == nullptr && m_is_newer_than_catalog) {
        add(name, Severity::note,
            tr("NCCL {known} takes only {values}, though the {installed} here may take more.",
               formats::major_minor(m_known.newest), format_list(choices, 12), *m_nccl.version));
      } else if (choice == nullptr || (name.ends_with("_LEVEL") && *choice != value)) {
        add_misread(tr("NCCL takes only {values}.", format_list(choices, 12)));
      } else if (const auto reason = why_too_new(name + "=" + *choice)) {
        add_misread(*reason);
      }
    }
  }

  void check_line_endings() {
    Strings evidence;
    std::string path;
    bool windows_endings = true;
    for (const auto& [name, setting] : m_input.snapshot.machine.nccl.settings) {
      const std::size_t at = setting.value.find('\r');
      const bool kept = m_nccl.settings.at(name).value == setting.value;
      const bool last = at + 1 == setting.value.size();
      // A carriage return inside a line also hides the next setting, which check_ignored_lines() reports.
      if (setting.file && at != std::string::npos && (kept || !m_nccl.version) &&
          !parse_integer(setting.value.substr(0, at)) && (last || m_nccl.ignored_lines.empty())) {
        path = split_once(*setting.file, ":").first;
        evidence.push_back(
            tr("{place}: the value of {name} has a carriage return in it", *setting.file, name));
        windows_endings &= last;
      }
    }
    if (evidence.empty()) {
      return;
    }
    shorten(evidence, 10);
    evidence.push_back(m_nccl.version ? tr("the NCCL here is {version}", *m_nccl.version)
                                      : tr("the version of NCCL here is not known"));
    m_report.add(
        {cause::nccl_setting_ignored,
         Severity::warning,
         path,
         windows_endings
             ? tr("The file has Windows line endings, and NCCL before {version} keeps the carriage "
                  "return as part of the value.",
                  m_known.strips_carriage_return_from)
             : tr("A carriage return does not end a line for NCCL, so it becomes part of the value."),
         evidence,
         {{fix::misread, {}}}});
  }

  void check_ignored_lines() {
    if (m_nccl.ignored_lines.empty()) {
      return;
    }
    Strings evidence = mapped(m_nccl.ignored_lines, [](const snapshot::IgnoredLine& line) {
      return tr("{place}: {name} is ignored: {reason}", line.place, line.name, line.reason);
    });
    shorten(evidence, k_max_findings);
    m_report.add({cause::nccl_setting_ignored,
                  Severity::warning,
                  std::string(split_once(m_nccl.ignored_lines.front().place, ":").first),
                  tr("NCCL ignores some lines of its configuration."),
                  evidence,
                  {{fix::misread, {}}}});
  }

  void check_conflicts() {
    const snapshot::Snapshot& snapshot = m_input.snapshot;
    for (const auto& [label, conflict] : m_known.conflict) {
      if (all(conflict.when, [&](const auto& condition) {
            return m_nccl.value(condition.first) &&
                   matches_any(condition.second, lower(trim(*m_nccl.value(condition.first))));
          })) {
        m_report.add(
            {cause::nccl_env_conflict, conflict.severity, conflict.remove, conflict.summary,
             mapped(conflict.when,
                    [&](const auto& condition) { return snapshot.describe_variable(condition.first); }),
             setting_values(snapshot, conflict.remove)});
      }
    }
  }

  const CheckInput& m_input;
  Report& m_report;
  const catalog::NcclKnowledge& m_known = m_input.catalog.nccl;
  snapshot::NcclFacts m_nccl = effective_nccl(m_input);
  bool m_is_newer_than_catalog = formats::is_older(m_known.newest, m_nccl.version.value_or(""));
  std::optional<NcclNames> m_names;
  std::map<Severity, Strings> m_names_by_severity;
};

}  // namespace

Check nccl_settings_check() {
  return {.topic = Topic::nccl,
          .causes = {cause::nccl_setting_ignored, cause::nccl_env_conflict},
          .run = [](const CheckInput& input, Report& report) { NcclSettingsChecker(input, report).run(); }};
}

}  // namespace gpuready::checks

// NCCL says nothing about a name or value that it does not understand, or about settings that undo each
// other.
#include <bit>

#include "catalog/cause_ids.h"
#include "checks/fix_values.h"
#include "checks/folding.h"
#include "checks/machine/nccl_version.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// The settings that NCCL has, indexed so that thousands of names can be looked up.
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

  // The first version with this NAME or NAME=value; empty for an old one.
  std::optional<std::string> first_version(const std::string& setting) const {
    const auto found = m_first_versions.find(setting);
    return found != m_first_versions.end() ? std::optional(found->second) : std::nullopt;
  }

  std::optional<std::string> nearest(const std::string& name) const {
    for (const std::string& form : loose_forms(name)) {
      if (const auto found = m_by_loose_form.find(form); found != m_by_loose_form.end()) {
        return found->second;
      }
    }
    std::optional<std::string> nearest;
    std::size_t least = name.size() > 12 ? 3 : 2;
    const std::uint64_t pairs = letter_pairs(name);
    for (const Spelling& known : m_spellings) {
      // One edit removes at most two pairs of letters and adds two, which rules out most names cheaply.
      if (known.length + least <= name.size() || name.size() + least <= known.length ||
          static_cast<std::size_t>(std::popcount(pairs ^ known.pairs)) + 4 > 4 * least) {
        continue;
      }
      if (const std::size_t distance = edit_distance(name, known.name); distance < least) {
        least = distance;
        nearest = known.name;
      }
    }
    return nearest;
  }

private:
  struct Spelling {
    std::string name;
    std::size_t length = 0;
    std::uint64_t pairs = 0;
  };

  static std::uint64_t letter_pairs(std::string_view name) {
    std::uint64_t pairs = 0;
    for (std::size_t i = 1; i < name.size(); ++i) {
      pairs |= std::uint64_t{1} << (static_cast<unsigned char>(name[i - 1]) * 37 +
                                    static_cast<unsigned char>(name[i])) %
                                       64;
    }
    return pairs;
  }

  // The same for names that differ only in the order of words, or in case and underscores.
  static Strings loose_forms(std::string_view name) {
    Strings parts = mapped(split(name, '_'), [](std::string_view part) { return std::string(part); });
    std::sort(parts.begin(), parts.end());
    return {join(parts, "_"), replace_all(lower(name), "_", "")};
  }

  void add(const std::string& setting, const std::string& version) {
    m_first_versions.emplace(setting, version);
    if (!contains(setting, "=")) {
      m_spellings.push_back({setting, setting.size(), letter_pairs(setting)});
      for (const std::string& form : loose_forms(setting)) {
        m_by_loose_form.emplace(form, setting);
      }
    }
  }

  std::map<std::string, std::string> m_first_versions;
  std::map<std::string, std::string> m_by_loose_form;
  std::vector<Spelling> m_spellings;
};

class NcclSettingsJudge {
public:
  NcclSettingsJudge(const CheckInput& input, report::Report& report)
      : m_input(input),
        m_report(report),
        m_known(input.catalog.nccl),
        m_nccl(nccl_as_loaded(input)),
        m_newer(formats::is_older(m_known.newest, m_nccl.version.value_or(""))) {}

  void run() {
    judge_conflicts();
    for (const auto& [name, setting] : m_nccl.settings) {
      judge_name(name, setting);
      judge_value(name, setting);
    }
    for (const auto& [name, value] : m_input.snapshot.variables) {
      if (name.starts_with("NCLL_") || name.starts_with("nccl_")) {
        judge_name(name, {.value = value, .in_library = false});
      }
    }
    for (const auto& [severity, names] : m_names_by_severity) {
      if (names.size() > k_most_findings) {
        m_report.add({cause::nccl_setting_ignored,
                      severity,
                      counted(names.size() - k_most_findings, "more setting"),
                      "NCCL may not understand these either.",
                      {format_list(Strings(names.begin() + k_most_findings, names.end()), 10)}});
      }
    }
    judge_line_endings();
    judge_ignored_lines();
  }

private:
  static constexpr std::size_t k_most_findings = 20;

  // Most jobs set nothing, and need no index.
  const NcclNames& names() { return m_names ? *m_names : m_names.emplace(m_known); }

  void add(const std::string& name, report::Severity severity, std::string summary,
           report::FixValues values = {}) {
    Strings& reported = m_names_by_severity[severity];
    reported.push_back(name);
    if (reported.size() <= k_most_findings) {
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
    const std::string since = names().first_version(setting).value_or("");
    if (since.empty() || !formats::is_older(m_nccl.version.value_or(""), since)) {
      return std::nullopt;
    }
    return fmt::format("NCCL knows this from version {} on, and the one here is {}.", since, *m_nccl.version);
  }

  void judge_name(const std::string& name, const snapshot::NcclSetting& setting) {
    if (setting.in_library == true || matches_any(m_known.others_names, name)) {
      return;
    }
    if (names().first_version(name)) {
      if (const auto reason = why_too_new(name)) {
        add(name, report::Severity::note, *reason);
      }
      return;
    }
    const auto meant = names().nearest(name);
    if (m_newer && !setting.in_library.has_value()) {
      add(name, report::Severity::note,
          fmt::format("NCCL {} has no such setting, though the {} here may.{}",
                      formats::major_minor(m_known.newest), *m_nccl.version,
                      meant ? fmt::format(" If not, {} is probably meant.", *meant) : ""));
    } else if (meant) {
      report::FixValues values = setting_values(m_input.snapshot, name);
      values[fix::assignment] = {*meant + "=" + setting.value};
      add(name, report::Severity::warning,
          fmt::format("NCCL has no such setting; {} is probably meant.", *meant), values);
    } else {
      add(name, report::Severity::note,
          fmt::format("NCCL {} has no such setting, though a plugin or a newer NCCL may.",
                      formats::major_minor(m_newer ? *m_nccl.version : m_known.newest)));
    }
  }

  void judge_value(const std::string& name, const snapshot::NcclSetting& setting) {
    const std::string& value = setting.value;
    // Line endings are judged for the whole file.
    if (value.empty() || (setting.file && contains(value, "\r"))) {
      return;
    }
    const auto misread = [&](const std::string& reason) {
      add(name, report::Severity::warning, reason, {{fix::misread, {}}});
    };
    const bool numeric = !trim(value).empty() && is_digit(trim(value).front());
    if (setting.file && !numeric &&
        (value != unquote(value) || value != trim(value) || contains(value, " #"))) {
      misread("NCCL keeps quotes, spaces and comments as part of the value.");
    } else if (matches_any(m_known.switches, name) && !numeric && value.front() != '-') {
      misread("NCCL reads this as a number, so only 0 or 1 has an effect.");
    } else if (name.ends_with("_FILE") && value.starts_with('~')) {
      misread("NCCL does not expand ~ in a path.");
    } else if (m_known.choices.contains(name) && !(numeric && name.ends_with("_LEVEL"))) {
      const Strings& choices = m_known.choices.at(name);
      const std::string* choice =
          first(choices, [&](const std::string& known) { return lower(known) == lower(value); });
      if (choice == nullptr && m_newer) {
        add(name, report::Severity::note,
            fmt::format("NCCL {} takes only {}, though the {} here may take more.",
                        formats::major_minor(m_known.newest), format_list(choices, 12), *m_nccl.version));
      } else if (choice == nullptr || (name.ends_with("_LEVEL") && *choice != value)) {
        misread(fmt::format("NCCL takes only {}.", format_list(choices, 12)));
      } else if (const auto reason = why_too_new(name + "=" + *choice)) {
        misread(*reason);
      }
    }
  }

  void judge_line_endings() {
    Strings evidence;
    std::string path;
    bool windows_endings = true;
    for (const auto& [name, setting] : m_input.snapshot.machine.nccl.settings) {
      const std::size_t at = setting.value.find('\r');
      const bool kept = m_nccl.settings.at(name).value == setting.value;
      const bool last = at + 1 == setting.value.size();
      // Where other settings are lost as well, the finding about those tells of it.
      if (setting.file && at != std::string::npos && (kept || !m_nccl.version) &&
          !parse_integer(setting.value.substr(0, at)) && (last || m_nccl.ignored_lines.empty())) {
        path = split_once(*setting.file, ":").first;
        evidence.push_back(
            fmt::format("{}: the value of {} has a carriage return in it", *setting.file, name));
        windows_endings &= last;
      }
    }
    if (evidence.empty()) {
      return;
    }
    shorten(evidence, 10);
    evidence.push_back(m_nccl.version ? "the NCCL here is " + *m_nccl.version
                                      : "the version of NCCL here is not known");
    m_report.add(
        {cause::nccl_setting_ignored,
         report::Severity::warning,
         path,
         windows_endings
             ? fmt::format("The file has Windows line endings, and NCCL before {} keeps the carriage "
                           "return as part of the value.",
                           m_known.strips_carriage_return_from)
             : "A carriage return does not end a line for NCCL, so it becomes part of the value.",
         evidence,
         {{fix::misread, {}}}});
  }

  void judge_ignored_lines() {
    if (m_nccl.ignored_lines.empty()) {
      return;
    }
    Strings evidence = mapped(m_nccl.ignored_lines, [](const snapshot::IgnoredLine& line) {
      return fmt::format("{}: {} is ignored: {}", line.place, line.name, line.reason);
    });
    shorten(evidence, k_most_findings);
    m_report.add({cause::nccl_setting_ignored,
                  report::Severity::warning,
                  std::string(split_once(m_nccl.ignored_lines.front().place, ":").first),
                  "NCCL ignores some lines of its configuration.",
                  evidence,
                  {{fix::misread, {}}}});
  }

  void judge_conflicts() {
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
  report::Report& m_report;
  const catalog::NcclKnowledge& m_known;
  snapshot::NcclFacts m_nccl;
  bool m_newer;  // than the table
  std::optional<NcclNames> m_names;
  std::map<report::Severity, Strings> m_names_by_severity;
};

}  // namespace

void check_nccl_settings(const CheckInput& input, report::Report& report) {
  NcclSettingsJudge(input, report).run();
}

}  // namespace gpuready::checks

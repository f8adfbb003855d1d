#include "jobs/rules/findings.h"

#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

constexpr std::size_t k_most_entries = 100;

std::optional<std::string> describe_doubt(const Subject& subject, const Value& basis) {
  const auto assumption = label_of(basis, Mark::assumed);
  if (assumption == k_assumed_directives) {
    return tr("this assumes that the command which submits the job does not change the directives");
  }
  if (assumption == k_assumed_file) {
    return tr("this assumes that the job reads the same files as were found here");
  }
  if (assumption == k_assumed_arguments) {
    return tr("this assumes that the unknown arguments of the script do not change these numbers");
  }
  if (assumption == k_assumed_gpus) {
    return tr("this assumes that the job starts one process on each of its GPUs");
  }
  if (assumption == k_assumed_placement) {
    return tr("this assumes that the site places chunks and tasks in the usual way");
  }
  if (assumption) {
    return tr("this assumes that nothing else sets ${name}", *assumption);
  }
  if (const auto name = label_of(basis, Mark::blank)) {
    return tr("this assumes that ${name} stays empty", *name);
  }
  if (subject.is_conditional) {
    return tr("this command runs only under a condition that is not known yet");
  }
  return std::nullopt;
}

}  // namespace

void Findings::add(const Subject& subject, Problem problem) {
  if (const auto doubt = describe_doubt(subject, problem.basis)) {
    if (problem.severity != Severity::error) {
      skip(problem.cause, subject.location, *doubt);
      return;
    }
    problem.severity = Severity::warning;
    problem.evidence.push_back(*doubt);
  }
  std::erase(problem.evidence, "");
  report::Finding finding{problem.cause,
                          problem.severity,
                          subject.name,
                          problem.summary,
                          std::move(problem.evidence),
                          std::move(problem.values)};
  // The command of `gpuready run` is in no file.
  if (!subject.location.file.empty()) {
    finding.location = subject.location;
  }
  if (!problem.fix.empty()) {
    finding.fix.push_back({problem.fix});
  }
  // A loop or a function reaches the same line many times.
  const bool is_repeated = any(m_report.findings, [&](const report::Finding& earlier) {
    return earlier.location == finding.location && earlier.id == finding.id &&
           earlier.subject == finding.subject && earlier.severity <= finding.severity &&
           (earlier.summary == finding.summary || earlier.fix.empty() ||
            earlier.fix.front().text == problem.fix);
  });
  if (!is_repeated && (m_report.findings.size() < k_most_entries ||
                       (finding.severity == Severity::error && m_report.count(Severity::error) == 0))) {
    m_report.add(std::move(finding));
  }
}

void Findings::skip(const report::CauseId& cause, const Location& location, const std::string& reason) {
  if (m_report.skipped.size() < k_most_entries) {
    m_report.skip({cause},
                  location.file.empty() ? reason : tr("{place}: {reason}", short_place(location), reason));
  }
}

std::string RuleInput::describe_allocation() const {
  const std::string requests = join(job.allocation.requests, " ");
  if (requests.empty()) {
    return "";
  }
  return job.allocation.is_live ? tr("the job has {variables}", requests)
                                : tr("the job asks for {options}", requests);
}

std::optional<std::string> why_empty(const Value& value) {
  if (const auto name = label_of(value, Mark::unexported)) {
    return tr("${name} is set without `export`, so the shell that reads it here does not have it", *name);
  }
  if (const auto name = label_of(value, Mark::unset)) {
    return tr("${name} is not set at this point of the job", *name);
  }
  return std::nullopt;
}

std::optional<Problem> check_choice(const std::string& name, const Value& value, const std::string& evidence,
                                    const Knowledge& knowledge) {
  const Strings* choices = find_mapped(knowledge.choices, name);
  const std::string text = lower(known(value).value_or(""));
  if (choices == nullptr || text.empty() || is_placeholder(text) ||
      any(*choices, [&](const std::string& choice) { return lower(choice) == text; })) {
    return std::nullopt;
  }
  // A newer version may have more.
  return Problem{cause::config_conflict,
                 Severity::warning,
                 tr("This is no known value of {name}.", name),
                 {evidence},
                 tr("Choose one of these: {choices}.", join(*choices, ", ")),
                 value};
}

Problem option_problem(const OptionProblem& problem, const std::string& name) {
  using Kind = OptionProblem::Kind;
  const Option& option = problem.option;
  Problem result{.cause = cause::script_error, .basis = option.value};
  switch (problem.kind) {
    case Kind::unknown:
      result.severity = Severity::warning;
      result.summary =
          tr("{program} refuses {option}, unless a plugin or a newer version adds it.", name, option.typed);
      result.fix = tr("Compare it with the options that `{program} --help` lists.", name);
      break;
    case Kind::misspelt:
      result.summary = tr("{program} has no option {option}, and will refuse it.", name, option.typed);
      result.fix = tr("Write {option}, if that is what you meant.", problem.hint);
      break;
    case Kind::missing_value:
    case Kind::empty_value:
      result.summary = tr("{program} gets no value for {option}.", name, option.typed);
      result.evidence = {why_empty(option.value).value_or("")};
      result.fix = tr("Give {option} a value, with no space around =.", option.typed);
      if (const auto variable = label_of(option.value, Mark::unexported)) {
        result.fix = tr("Write `export` before {name}= where it is set.", *variable);
      } else if (why_empty(option.value)) {
        result.fix =
            tr("Use a variable that is set there. Slurm sets one such as SLURM_GPUS_PER_NODE only if the job "
               "has that option, and a rank is set only in the tasks that the launcher starts.");
      }
      break;
    case Kind::unwanted_value:
      result.summary = tr("{program} takes no value after {option}, and will refuse it.", name, option.typed);
      result.fix = tr("Write {option} alone.", option.typed);
      break;
    case Kind::invalid_value:
      result.summary = tr("{program} will refuse the value of {option}.", name, option.text());
      result.fix = tr("Write a value such as {example}, with no space around =.", problem.hint);
      if (is_placeholder(shown(option.value)) && !contains(option.value, "$")) {
        result.severity = Severity::warning;
        result.summary = tr("{option} still holds a placeholder.", option.text());
      }
      break;
    case Kind::stray_word:
      result.summary = tr("{program} will refuse the word `{word}`, which is no option.", name, option.typed);
      result.fix =
          tr("Start an option with two plain hyphens, put no space around =, quote a value that has "
             "spaces, and start a comment with #.");
      if (option.typed.starts_with("\u3000") || option.typed.starts_with("\u00a0")) {
        result.fix = tr("Replace the full-width or no-break space with a plain one.");
      }
      break;
  }
  return result;
}

}  // namespace gpuready::jobs

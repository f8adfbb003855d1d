// Shell lines that do not do what they seem to.
#include "jobs/rules/findings.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

// Jinja and its kin fill such a script in before any shell reads it.
bool has_template_syntax(const Value& text) {
  return contains(text, "{%") || contains(text, "{{");
}

Problem describe_assignment(const Incident& incident) {
  using Kind = Incident::Kind;
  Problem problem{cause::script_error};
  switch (incident.kind) {
    case Kind::spaced_assignment:
      problem.summary = tr("With a space before =, this line does not set {name}.", incident.text);
      problem.fix = tr("Write {name}=value, with no spaces.", incident.text);
      break;
    case Kind::spaced_value:
      problem.summary = tr("With a space after =, this line does not give {name} its value.", incident.text);
      problem.fix = tr("Write {name}=value, with no spaces.", incident.text);
      break;
    case Kind::dollar_assignment:
      problem.summary = tr("With $ before the name, this line does not set {name}.", incident.text);
      problem.fix = tr("Write {name}=value, without the $.", incident.text);
      break;
    default:
      problem.summary =
          tr("Without quotes, the shell takes the second word for a command, and does not set {name}.",
             incident.text);
      problem.fix = tr("Put the whole value in quotes.");
      break;
  }
  return problem;
}

// What an editor does not show.
Problem describe_invisible(const Incident& incident) {
  Problem problem{cause::script_error};
  if (incident.kind == Incident::Kind::wide_space) {
    problem.summary =
        tr("This command has a full-width or no-break space, which the shell takes for a letter.");
    problem.fix = tr("Type the spaces of this command again, as plain ones.");
  } else {
    problem.severity = Severity::warning;
    problem.summary =
        tr("{file} has Windows line endings (CRLF), so the last word of each line gets a carriage return.",
           incident.text);
    problem.fix = tr("Save it with Unix line endings (LF), or convert it with dos2unix.");
  }
  return problem;
}

// Only a warning, since the start-up files of the remote shell may do the same.
Problem describe_remote_shell(const Incident& incident) {
  Problem problem{cause::script_error, Severity::warning};
  if (incident.kind == Incident::Kind::lost_over_ssh) {
    problem.summary =
        tr("The remote command runs in a new shell, which does not have ${name}.", incident.text);
    problem.fix = tr("Let the local shell replace it: use double quotes, and no backslash before the $.");
  } else {
    problem.summary =
        tr("The remote command runs in a new shell, without the environment that {place} activates.",
           incident.text);
    problem.fix = tr("Activate it again inside the remote command.");
  }
  return problem;
}

std::optional<Problem> describe_incident(const Incident& incident, const Job& job) {
  using Kind = Incident::Kind;
  Problem problem{cause::script_error};
  switch (incident.kind) {
    case Kind::syntax_error:
      problem.summary = tr("The shell will stop at a syntax error: {reason}.", incident.text);
      problem.fix = tr("Correct this line or an earlier one. `bash -n` checks a script without running it.");
      break;
    case Kind::unclosed_document:
      problem.severity = Severity::warning;
      problem.summary =
          tr("This here-document never ends, so the rest of the script is its text and does not run.");
      problem.fix = tr("Put its closing word on a line of its own, with no spaces around it.");
      break;
    case Kind::lost_arguments:
      problem.summary =
          tr("The shell takes {option} for a command of its own, so the command above does not get "
             "it, nor anything after it.",
             incident.text);
      problem.fix =
          tr("End each line of the command with a backslash. Put no space, comment or empty line after one.");
      if (!any(job.launches, [&](const Launch& launch) { return launch.is_cut_short; })) {
        problem.severity = Severity::warning;
      }
      break;
    case Kind::escaped_space:
      problem.summary =
          tr("A space follows the backslash at the end of a line, so the command ends there, and gets "
             "that space as an argument.");
      problem.fix = tr("Remove everything after the backslash.");
      problem.severity = Severity::warning;
      break;
    case Kind::unexported_command:
      problem.summary =
          tr("The command is in ${name}, which is not exported. So this shell does not have it, and does not "
             "run it.",
             incident.text);
      problem.fix = tr("Write `export` before {name}= where it is set.", incident.text);
      break;
    case Kind::first_element:
      problem.severity = Severity::warning;
      problem.summary =
          tr("${name} gives only the first element of this array, so the other arguments are lost.",
             incident.text);
      problem.fix = tr("Write {expression}.", "\"${" + incident.text + "[@]}\"");
      break;
    case Kind::unspaced_test:
      problem.severity = Severity::warning;
      problem.summary = tr("Without a space inside each bracket, this test always fails.");
      problem.fix = tr("Put a space after [ and before ].");
      break;
    case Kind::unsourced_file:
      problem.summary =
          tr("This line runs {file} as a program, which does not activate the environment.", incident.text);
      problem.fix = tr("Write `source` before it.");
      break;
    case Kind::missing_launch:
      problem.summary = tr("accelerate starts nothing without the word `launch`.");
      problem.fix = tr("Write `accelerate launch`.");
      break;
    case Kind::unsplit_list:
      problem.summary =
          tr("The array {name} has one element, which holds all the hosts. Its other elements are empty.",
             incident.text);
      problem.fix =
          tr("Remove the quotes from the list between the parentheses, so that the shell splits it.");
      break;
    case Kind::copy_path:
      problem.severity = Severity::warning;
      problem.summary =
          tr("The scheduler runs a copy of this script from its own folder, so {file} is not beside $0.",
             incident.text);
      problem.fix = tr("Start the path from $SLURM_SUBMIT_DIR, $PBS_O_WORKDIR or $SGE_O_WORKDIR.");
      break;
    case Kind::spaced_assignment:
    case Kind::spaced_value:
    case Kind::dollar_assignment:
    case Kind::unquoted_value:
      return describe_assignment(incident);
    case Kind::wide_space:
    case Kind::windows_lines:
      return describe_invisible(incident);
    case Kind::lost_over_ssh:
    case Kind::inactive_over_ssh:
      return describe_remote_shell(incident);
    case Kind::unread_file:
      return std::nullopt;
  }
  return problem;
}

void check_incidents(const Job& job, Findings& findings) {
  const auto& incidents = job.log.incidents;
  for (const Incident& incident : incidents) {
    const auto problem = describe_incident(incident, job);
    // The lost arguments are the better evidence for a backslash and a space.
    const bool is_explained = incident.kind == Incident::Kind::escaped_space &&
                              &incident != &incidents.back() &&
                              (&incident + 1)->kind == Incident::Kind::lost_arguments;
    if (!problem) {
      findings.skip(cause::script_error, incident.location,
                    tr("{file} could not be followed", incident.text));
    } else if (incident.kind == Incident::Kind::syntax_error && has_template_syntax(job.text)) {
      findings.skip(cause::script_error, incident.location,
                    tr("the script is a template, and no valid shell yet"));
    } else if (!is_explained) {
      findings.add({tr("the shell"), incident.location, incident.is_conditional}, *problem);
    }
  }
  if (job.log.is_exhausted()) {
    for (const report::CauseId id : {cause::script_error, cause::launch_mismatch, cause::config_conflict}) {
      findings.skip(id, job.location, tr("the script does too much to be followed to its end"));
    }
  }
}

}  // namespace

void check_shell(const RuleInput& input, Findings& findings) {
  check_incidents(input.job, findings);
  const Job& job = input.job;
  if (!input.is_batch() || job.log.is_exhausted()) {
    return;
  }
  if (job.state.failed_at && job.launches.empty() && !job.has_other_programs) {
    findings.add({"exit", *job.state.failed_at},
                 {cause::script_error,
                  Severity::warning,
                  tr("With these settings the script stops itself here, before it starts any program."),
                  {},
                  tr("Change the values that the test before this line looks at.")});
  }
  if (job.abandoned) {
    findings.add({"&", job.abandoned->location},
                 {cause::script_error,
                  job.abandoned->is_last ? Severity::error : Severity::warning,
                  tr("This command runs in the background, and nothing waits "
                     "for it. The job ends with the script, and "
                     "the scheduler then stops the command."),
                  {},
                  tr("Remove the &, or add a line with `wait` at the end.")});
  }
}

}  // namespace gpuready::jobs

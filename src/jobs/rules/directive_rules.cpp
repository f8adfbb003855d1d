// What the scheduler will refuse or ignore when the script is submitted.
#include "jobs/rules/findings.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

bool is_count_option(const std::string& name) {
  return has(Strings{"nodes", "ntasks", "ntasks-per-node", "gres", "gpus", "gpus-per-node", "gpus-per-task"},
             name);
}

class DirectiveChecker {
public:
  DirectiveChecker(const RuleInput& input, Findings& findings) : m_input(input), m_findings(findings) {}

  void run() {
    check_file_start();
    for (const DirectiveLine& line : m_directives.lines) {
      check_line(line);
    }
    check_node_size();
    if (m_directives.is_heterogeneous) {
      m_findings.skip(cause::launch_mismatch, m_job.location,
                      tr("the parts of a heterogeneous job are not compared"));
    } else if (m_directives.scheduler == Scheduler::slurm) {
      check_exclusive_options();
      check_counts();
      check_memory();
      check_time();
      check_repeated_counts();
      check_mail_type();
    } else {
      check_resource_lists(m_input, m_findings);
      check_foreign_line();
    }
    check_ignored_lines(
        DirectiveLine::Kind::late,
        tr("The scheduler stops reading directives at the first command, so it ignores those from here on."),
        tr("Move all {prefix} lines above the first command.", m_prefix));
    check_ignored_lines(DirectiveLine::Kind::indented,
                        tr("The scheduler ignores a directive that has spaces before it."),
                        tr("Start the line with {prefix}.", m_prefix));
    check_ignored_lines(DirectiveLine::Kind::misspelt,
                        tr("The scheduler ignores this line, which does not start with {prefix}.", m_prefix),
                        tr("Start the line with {prefix}.", m_prefix));
  }

private:
  std::string submit_command() const {
    return m_directives.scheduler == Scheduler::slurm ? "sbatch" : "qsub";
  }

  void add(const Location& location, const std::string& subject, Problem problem) {
    m_findings.add({subject, location}, std::move(problem));
  }

  // A script that another tool fills in before it is submitted.
  bool is_template() const {
    return matches_any({"*template*", "*.tmpl", "*.tpl", "*.in", "*.j2", "*.jinja*"},
                       lower(m_job.location.file.substr(m_job.location.file.rfind('/') + 1)));
  }

  void check_file_start() {
    const std::string& bytes = m_job.bytes;
    const bool is_slurm = m_directives.scheduler == Scheduler::slurm;
    const std::string file = tr("the script's file");
    if (const std::size_t at = bytes.find("\r\n"); at != std::string::npos) {
      const int line = static_cast<int>(split(std::string_view(bytes).substr(0, at), '\n').size());
      add({m_job.location.file, line}, file,
          {cause::script_error,
           Severity::error,
           tr("The script has Windows line endings (CRLF). sbatch and qsub refuse those, and a shell takes "
              "the "
              "carriage return for a part of the last word."),
           {},
           tr("Save it with Unix line endings (LF), or convert it with dos2unix.")});
    } else if (is_slurm && m_job.text.starts_with("#!") && !bytes.empty() && !bytes.starts_with("#!")) {
      add(m_job.location, file,
          {cause::script_error,
           Severity::error,
           tr("The script starts with an invisible byte-order mark, so sbatch does not see its #! and "
              "refuses it."),
           {},
           tr("Save it as UTF-8 without a byte-order mark (BOM).")});
    } else if (is_slurm && !m_job.text.starts_with("#!") && !bytes.empty() && !is_template()) {
      add(m_job.location, file,
          {cause::script_error,
           Severity::error,
           tr("sbatch refuses a script whose first line does not start with #!."),
           {},
           tr("Make #!/bin/bash the very first line.")});
    } else if (is_slurm && matches_any({"#!bin/*", "#!usr/*"}, split_once(m_job.text, "\n").first)) {
      add(m_job.location, file,
          {cause::script_error,
           Severity::error,
           tr("The path after #! lacks its first slash, so the job cannot start."),
           {},
           tr("Make #!/bin/bash the very first line.")});
    }
  }

  void check_line(const DirectiveLine& line) {
    const Location& location = line.location;
    const auto& given = line.options.given;
    const std::string subject = line.prefix + (given.empty() ? "" : " " + given.front().typed);
    if (line.kind == DirectiveLine::Kind::placeholder ||
        (line.kind == DirectiveLine::Kind::with_variable && is_template())) {
      m_findings.skip(cause::script_error, location, tr("the directive holds a placeholder"));
    } else if (line.kind == DirectiveLine::Kind::with_variable) {
      check_variable(line, subject);
    } else if (line.kind == DirectiveLine::Kind::read) {
      for (const OptionProblem& problem : line.options.problems) {
        Problem result = option_problem(problem, submit_command());
        // A value that is left blank is there to be filled in.
        const bool is_blank = problem.kind == OptionProblem::Kind::missing_value ||
                              problem.kind == OptionProblem::Kind::empty_value;
        if (is_blank && line.options.rest.empty()) {
          result.severity = Severity::warning;
        }
        add(location, subject, std::move(result));
      }
      check_home_sign(line, subject);
    } else if (line.kind == DirectiveLine::Kind::disabled && is_needed(line)) {
      add(location, subject,
          {cause::script_error,
           Severity::warning,
           tr("The space after # makes this directive a comment, and no other one asks for the same thing."),
           {given.front().text()},
           tr("If the job needs it, start the line with {prefix}.", m_prefix)});
    }
  }

  void check_variable(const DirectiveLine& line, const std::string& subject) {
    const auto& given = line.options.given;
    const bool is_number = !line.options.problems.empty() || any(given, [](const Option& option) {
      return option.kind != ValueKind::text || (option.name == "l" && contains(option.value, "$")) ||
             option.name == "pe";
    });
    // Grid Engine and some versions of PBS replace a few variables in paths.
    const bool is_path = any(given, [](const Option& option) {
      return has(Strings{"o", "e", "wd", "v", "N"}, option.name);
    });
    if (is_path && !is_number) {
      return;
    }
    add(line.location, subject,
        {cause::script_error,
         is_number ? Severity::error : Severity::warning,
         is_number
             ? tr("The scheduler does not replace variables in {prefix} lines, so it will refuse this value.",
                  line.prefix)
             : tr("The scheduler does not replace variables in {prefix} lines, so it takes the $ literally.",
                  line.prefix),
         {},
         tr("Write the value itself, or give this option on the command line of {program}, where the shell "
            "replaces "
            "the variable.",
            submit_command())});
  }

  void check_home_sign(const DirectiveLine& line, const std::string& subject) {
    for (const Option& option : line.options.given) {
      if (has(Strings{"output", "error", "chdir"}, option.name) && option.value.starts_with("~/")) {
        add(line.location, subject,
            {cause::script_error,
             Severity::warning,
             tr("Slurm does not replace ~ in #SBATCH lines, so this path is in a folder named ~."),
             {option.text()},
             tr("Write the whole path.")});
      }
    }
  }

  // All lines of a kind have one cause, and so give one finding.
  void check_ignored_lines(DirectiveLine::Kind kind, std::string summary, std::string fix) {
    const DirectiveLine* first_line = nullptr;
    Severity severity = Severity::warning;
    Strings ignored;
    for (const DirectiveLine& line : m_directives.lines) {
      if (line.kind != kind || line.options.given.empty()) {
        continue;
      }
      first_line = first_line != nullptr ? first_line : &line;
      const Option& option = line.options.given.front();
      const bool is_resource = is_count_option(option.name) || option.name == "l";
      if (is_resource && (option.name == "l" || !m_directives.options.has(option.name))) {
        severity = Severity::error;
      }
      // The value of an option such as --export may be a secret.
      add_once(ignored, is_resource ? option.text() : option.typed);
    }
    if (first_line != nullptr) {
      add(first_line->location, first_line->prefix,
          {cause::script_error,
           severity,
           std::move(summary),
           {tr("ignored: {options}", join(ignored, " "))},
           std::move(fix)});
    }
  }

  // Whether a disabled directive is the only one that asks for the nodes or GPUs of a launcher.
  bool is_needed(const DirectiveLine& line) const {
    const auto has_any = [](const Options& options, const Strings& names) {
      return any(names, [&](const std::string& name) { return options.has(name); });
    };
    const bool has_launcher = any(m_job.launches, [](const Launch& launch) {
      return launch.role != Role::python || launch.placement.starter != Placement::Starter::none;
    });
    if (const Option* list = line.options.find("l");
        list != nullptr && m_directives.scheduler == Scheduler::pbs) {
      return has_launcher && contains(list->value, "select=") && m_job.allocation.requests.empty();
    }
    return has_launcher &&
           any(std::vector<Strings>{{"gres", "gpus", "gpus-per-node", "gpus-per-task", "exclusive"},
                                    {"nodes", "ntasks"}},
               [&](const Strings& names) {
                 return has_any(line.options, names) && !has_any(m_directives.options, names) &&
                        !line.options.has("exclusive");
               });
  }

  void check_node_size() {
    const Count& wanted = m_job.allocation.gpus_per_node;
    const NodeGpus& target = m_input.target;
    const DirectiveLine* line = first(m_directives.lines, [](const DirectiveLine& each) {
      return each.kind == DirectiveLine::Kind::read && any(each.options.given, [](const Option& option) {
               return option.name.starts_with("gpus") ||
                      ((option.name == "gres" || option.name == "l") && contains(option.value, "gpu"));
             });
    });
    if (line != nullptr && target.is_named && target.count && exceeds(wanted, target.count->value)) {
      add(line->location, line->prefix,
          {cause::launch_mismatch,
           Severity::warning,
           tr("The job asks for {wanted} GPUs on each node, and a node has only {gpus}.", wanted->value,
              target.count->value),
           {m_input.describe_allocation(), tr("the target has {gpus}", target.name)},
           tr("Ask for the GPUs of one node, and for more nodes."),
           wanted->tags});
    }
  }

  void check_exclusive_options() {
    for (const Strings& names : m_input.knowledge.slurm.exclusive_options) {
      // An option of the command line silently replaces the directives that it excludes.
      std::vector<const Option*> given;
      for (const std::string& name : names) {
        if (const Option* option = m_directives.options.find(name);
            option != nullptr && option->location.file == m_job.location.file) {
          given.push_back(option);
        }
      }
      if (given.size() > 1) {
        add(given[1]->location, "#SBATCH " + given[1]->typed,
            {cause::script_error,
             Severity::error,
             tr("sbatch refuses {option} together with {other}.", given[0]->typed, given[1]->typed),
             {given[0]->text(), given[1]->text()},
             tr("Remove one of them.")});
      }
    }
  }

  void add_count_problem(const char* name, Severity severity, std::string summary, const Value& basis) {
    const Option& option = *m_directives.options.find(name);
    add(option.location, "#SBATCH " + option.typed,
        {cause::launch_mismatch,
         severity,
         std::move(summary),
         {m_input.describe_allocation()},
         tr("Give --nodes, --ntasks-per-node and --gpus-per-node, and remove the other counts of tasks and "
            "GPUs."),
         basis});
  }

  void check_counts() {
    const Options& options = m_directives.options;
    const Count nodes = count_of(options.find("nodes"));
    const Count tasks = count_of(options.find("ntasks"));
    const Count tasks_per_node = count_of(options.find("ntasks-per-node"));
    const Count gpus = count_of(options.find("gpus"));
    const Count gpus_per_node = requested_gpus_per_node(options);
    const Count room = nodes * tasks_per_node;
    const Count bound = tasks_per_node * count_of(options.find("gpus-per-task"));
    const bool fills_nodes = !options.has("nodes") && exceeds(m_job.allocation.nodes, 1);
    const Count all_gpus = (fills_nodes ? m_job.allocation.nodes : nodes) * gpus_per_node;
    if (room && exceeds(tasks, room->value)) {
      add_count_problem(
          "ntasks", Severity::error,
          tr("sbatch refuses this job: it asks for {tasks} tasks, and its nodes may hold only {room}.",
             tasks->value, room->value),
          room->tags + tasks->tags);
    } else if (tasks && exceeds(nodes, tasks->value) && !options.has("ntasks-per-node")) {
      add_count_problem(
          "ntasks", Severity::warning,
          tr("The job asks for fewer tasks than nodes, so Slurm gives it only {tasks} of the {nodes} nodes.",
             tasks->value, nodes->value),
          nodes->tags + tasks->tags);
    } else if (gpus && exceeds(nodes, gpus->value)) {
      add_count_problem(
          "gpus", Severity::error,
          tr("sbatch refuses this job: --gpus counts the whole job's GPUs, and is less than the nodes."),
          nodes->tags + gpus->tags);
    } else if (gpus && all_gpus && gpus->value != all_gpus->value) {
      add_count_problem(
          "gpus", Severity::error,
          tr("sbatch refuses this job: --gpus is {gpus}, and the GPUs of its nodes add up to {sum}.",
             gpus->value, all_gpus->value),
          all_gpus->tags + gpus->tags);
    } else if (!gpus_per_node && count_of(options.find("gpus-per-node")) && options.has("gres") &&
               options.find("gres")->value.starts_with("gpu")) {
      add_count_problem("gpus-per-node", Severity::warning,
                        tr("--gres and --gpus-per-node ask for different numbers of GPUs."),
                        options.find("gres")->value);
    } else if (gpus_per_node && exceeds(bound, gpus_per_node->value)) {
      add_count_problem(
          "gpus-per-task", Severity::error,
          tr("sbatch refuses this job: the tasks of a node need {needed} GPUs, and it asks for {gpus}.",
             bound->value, gpus_per_node->value),
          bound->tags + gpus_per_node->tags);
    }
  }

  void check_repeated_counts() {
    std::map<std::string, const Option*> earlier;
    for (const Option& option : m_directives.options.given) {
      const Option* other = std::exchange(earlier[option.name], &option);
      // The command line of sbatch is meant to replace a directive.
      const bool is_directive = any(
          m_directives.lines, [&](const DirectiveLine& line) { return line.location == option.location; });
      if (other != nullptr && is_count_option(option.name) && is_directive &&
          known(other->value) != known(option.value)) {
        add(option.location, "#SBATCH " + option.typed,
            {cause::script_error,
             Severity::warning,
             tr("Two directives give {option}, and only the later one counts.", option.typed),
             {other->text(), option.text()},
             tr("Remove one of them.")});
      }
    }
  }

  void check_foreign_line() {
    const std::size_t at = m_job.text.find("\n#SBATCH -");
    if (at != Value::npos && at == m_job.text.rfind("\n#SBATCH -") &&
        m_directives.scheduler != Scheduler::none) {
      const int before = static_cast<int>(split(std::string_view(m_job.text).substr(0, at), '\n').size());
      add({m_job.location.file, m_job.location.line + before}, "#SBATCH",
          {cause::script_error,
           Severity::warning,
           tr("This directive is Slurm's, and qsub ignores it."),
           {},
           tr("Write it as a {prefix} line.", m_prefix)});
    }
  }

  void check_mail_type() {
    const Option* types = m_directives.options.find("mail-type");
    const std::string text = types != nullptr ? lower(known(types->value).value_or("")) : "";
    const auto is_valid = [](std::string_view type) {
      return matches_any({"none", "begin", "end", "fail", "requeue", "all", "invalid_depend", "stage_out",
                          "time_limit*", "array_tasks"},
                         type);
    };
    if (!text.empty() && !is_placeholder(text) && !contains(text, "$") && !any(split(text, ','), is_valid)) {
      add(types->location, "#SBATCH --mail-type",
          {cause::script_error,
           Severity::warning,
           tr("This is no known value of {name}.", types->typed),
           {types->text()},
           tr("Choose one of these: {choices}.", "BEGIN, END, FAIL, ALL")});
    }
  }

  // Nobody means 24 or 48 minutes.
  void check_time() {
    const Option* time = m_directives.options.find("time");
    const std::string text = time != nullptr ? known(time->value).value_or("") : "";
    if (const std::string_view hours = leading_digits(text);
        has(Strings{"24", "48", "72", "96"}, hours) && has(Strings{"", ":00"}, text.substr(hours.size()))) {
      add(time->location, "#SBATCH --time",
          {cause::script_error,
           Severity::warning,
           tr("Slurm reads this time as {count} minutes, and not as hours.", hours),
           {time->text()},
           tr("For hours, write --time={count}:00:00.", hours)});
    }
  }

  void check_memory() {
    const Options& options = m_directives.options;
    const bool is_per_cpu = options.has("mem-per-cpu");
    const std::int64_t least_plausible_mib = is_per_cpu ? 100 : 1000;
    const Option* memory = options.find(options.has("mem-per-gpu") ? "mem-per-gpu" : "mem");
    memory = is_per_cpu ? options.find("mem-per-cpu") : memory;
    if (const Count size = count_of(memory);
        size && size->value < least_plausible_mib && !m_job.launches.empty()) {
      add(memory->location, "#SBATCH " + memory->typed,
          {cause::script_error,
           Severity::warning,
           tr("Without a unit, this is {size} megabytes, which is too little for Python with torch.",
              size->value),
           {memory->text()},
           tr("For gigabytes, write {option}={size}G.", memory->typed, size->value)});
    }
  }

  const RuleInput& m_input;
  Findings& m_findings;
  const Job& m_job = m_input.job;
  const Directives& m_directives = m_job.directives;
  const std::string m_prefix = directive_prefix(m_directives.scheduler);
};

}  // namespace

void check_directives(const RuleInput& input, Findings& findings) {
  DirectiveChecker(input, findings).run();
}

}  // namespace gpuready::jobs

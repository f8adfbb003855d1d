// Follows ssh, pdsh and pbsdsh. Unlike srun, they start a new shell in the home folder, which has none of the
// script's variables, and so not its Python environment either.
#include "jobs/jobs.h"
#include "jobs/tracer_walk.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Starter = Placement::Starter;

// Text that a shell turns into the same words.
Value quoted_words(const Values& words) {
  const auto quote = [](const Value& word) { return "'" + replace_all(word, "'", "'\\''") + "'"; };
  return join(mapped(words, quote), " ");
}

// The number of nodes in pdsh's -w.
Count count_listed_hosts(const Options& options, const Allocation& allocation) {
  const Option* list = options.find("hosts");
  if (list == nullptr || options.has("exclude") || !options.is_complete) {
    return std::nullopt;
  }
  const Value hosts = without_tags(list->value);
  if (hosts == marked(Mark::node_list, "SLURM_JOB_NODELIST") ||
      (hosts.starts_with('^') && host_file(hosts.substr(1), allocation))) {
    return allocation.nodes;
  }
  const auto names = split(hosts, ',');
  const std::set<std::string_view> distinct(names.begin(), names.end());
  const bool are_named = !is_open(hosts) && count_marks(hosts, Mark::host) == names.size();
  return are_named ? Count(Number{std::ssize(distinct), tags_of(list->value)}) : std::nullopt;
}

Placement remote_placement(const std::string& name, const Options& options, const Allocation& allocation) {
  const Count hosts = count_listed_hosts(options, allocation);
  Placement result{Starter::remote, name, hosts, hosts, allocation.gpus_per_node};
  // Without -u, the versions of pbsdsh count the slots of a node in different ways.
  if (name == "pbsdsh" && options.is_complete && !options.has("copies")) {
    result.nodes = allocation.nodes;
    result.tasks = options.has("unique") ? allocation.nodes : std::nullopt;
  }
  return result;
}

State remote_state(const State& local, const Value& host_name) {
  // The start-up files of the remote shell may set anything.
  State remote{.folder = without_tags(local.folder) + marked(Mark::home_folder), .has_unread_settings = true};
  for (const char* name : {"HOME", "USER"}) {
    if (const auto value = local.exported_value(name)) {
      remote.variables[name] = Variable::exported(*value);
    }
  }
  remote.variables["HOSTNAME"] = Variable::exported(host_name);
  return remote;
}

}  // namespace

void Tracer::run_remote(const Program& program, const std::string& name, const Options& options,
                        Invocation invocation, const State& local, Value& output) {
  const Values words = without_dropped(options.rest);
  const Values command = words_after(words, program.operands);
  const bool is_pbs = name == "pbsdsh";
  Input text{is_pbs ? quoted_words(command) : join(command, " "), {invocation.location, false}};
  if (invocation.input && has(Values{"", "bash", "bash -s"}, without_tags(text.text))) {
    text = *invocation.input;
  }
  // A tunnel runs no command.
  if (options.has("N")) {
    return;
  }
  m_job.has_remote_commands = m_job.has_remote_commands || !options.is_complete;
  if (text.text.empty() || text.text.starts_with('-') || m_context.placement.starter != Starter::none) {
    m_job.has_remote_commands = true;
    run_unknown(invocation, local);
    output += marked(Mark::unknown);
    return;
  }
  const bool is_one_host = program.operands > 0 || options.has("node");
  Value host_name = marked(Mark::own_host);
  if (is_one_host) {
    const bool is_named = program.operands > 0 && !words.empty() && has_mark(words.front(), Mark::host);
    host_name = is_named ? words.front() : marked(Mark::unknown);
  } else if (!is_pbs) {
    text.text = replace_all(replace_all(text.text, "%n", marked(Mark::node_rank, "n")), "%h", host_name);
  }
  State remote = remote_state(local, host_name);
  for (const auto& [variable, value] : local.variables) {
    if (is_pbs && variable.starts_with("PBS_") && !value.origin) {
      remote.variables[variable] = value;
    }
  }
  remote.is_task = !is_one_host;
  const Override context(m_context, m_context);
  m_context.placement = remote_placement(name, options, m_job.allocation);
  if (is_one_host) {
    m_context.placement.nodes = m_context.placement.tasks = Number{1};
  }
  m_context.activation.reset();
  // Outside a job, the other machine need not share any file with this one.
  if (m_job.allocation.scheduler == Scheduler::none || m_job.allocation.is_live) {
    m_context.activation = {Activation::Kind::container, "", std::nullopt, invocation.location};
  }
  invocation.in_background = invocation.in_background || options.has("f");
  Value printed;
  run_remote_text(text, invocation, local, remote, printed);
  output += is_one_host ? printed : marked(Mark::unknown);
}

// Notes what the text needs of the local shell.
void Tracer::run_remote_text(const Input& text, const Invocation& invocation, const State& local,
                             const State& remote, Value& output) {
  ShellLog& log = m_job.log;
  const std::size_t old_launches = m_job.launches.size();
  const std::size_t old_incidents = log.incidents.size();
  const bool had_modules = std::exchange(m_job.loads_modules, false);
  auto missing = std::exchange(log.missing_names, {});
  run_child(text, {"bash"}, invocation, remote, output);
  std::swap(missing, log.missing_names);
  const bool loads_modules = std::exchange(m_job.loads_modules, m_job.loads_modules || had_modules);
  // A file that was not read may set everything up again.
  if (m_job.launches.size() == old_launches || log.incidents.size() > old_incidents) {
    return;
  }
  for (const auto& [name, location] : missing) {
    const Variable* variable = find_mapped(local.variables, name);
    if (variable != nullptr && (variable->origin || matches_any({"SLURM_*", "PBS_*", "SGE_*"}, name)) &&
        !name.ends_with("PATH") && !log.optional_names.contains(name)) {
      log.incidents.push_back({Incident::Kind::lost_over_ssh, location, name, invocation.is_conditional});
      return;
    }
  }
  const Launch& launch = m_job.launches.back();
  const Activation chosen = active_environment(local, m_files);
  if (chosen.kind != Activation::Kind::none && launch.activation.kind == Activation::Kind::none &&
      !loads_modules && !launch.state.variables.contains("PATH")) {
    log.incidents.push_back({Incident::Kind::inactive_over_ssh, invocation.location,
                             short_place(chosen.location), invocation.is_conditional});
  }
}

}  // namespace gpuready::jobs

#include "monitor/live/job_search.h"

#include <sys/stat.h>
#include <unistd.h>

#include "monitor/live/rank_roles.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

bool is_own_process(int pid) {
  struct stat status {};
  return stat(fmt::format("/proc/{}", pid).c_str(), &status) == 0 && status.st_uid == geteuid();
}

// Climbs from a worker to its rank, and from a rank to its launcher.
FoundJob job_around(int pid, const LiveKnowledge& knowledge) {
  FoundJob job{pid};
  for (const int parent : ancestors_of(pid)) {
    const Variables own = variables_of(job.root).value_or(Variables());
    const Strings arguments = arguments_of(job.root);
    const auto* name =
        first(knowledge.rank_variables, [&](const std::string& one) { return own.contains(one); });
    // A batch script has SLURM_PROCID too, but no step.
    const bool is_launched =
        name != nullptr && (*name != "SLURM_PROCID" || own.contains("SLURM_STEP_NUM_TASKS"));
    const bool is_worker =
        has_python_program(job.root) && has_python_program(parent) &&
        (arguments == arguments_of(parent) || contains(join(arguments, " "), "from multiprocessing."));
    if (!is_launched && !is_worker) {
      break;
    }
    if (is_launched && job.port.empty()) {
      job.port = mapped_or(own, "MASTER_PORT");
    }
    job.root = parent;
  }
  return job;
}

// The `run`s that a launcher has started for one job count once.
std::vector<FoundJob> distinct_runs(const std::vector<RunningRun>& runs) {
  std::vector<FoundJob> jobs;
  Strings folders;
  for (const RunningRun& run : runs) {
    const auto state = run.read();
    const std::string folder = state && state->peers ? state->peers->folder : "";
    if (folder.empty() || !has(folders, folder)) {
      jobs.push_back({run.pid, "", run});
      folders.push_back(folder);
    }
  }
  return jobs;
}

std::vector<FoundJob> users_jobs(const std::vector<RunningRun>& runs, const LiveKnowledge& knowledge) {
  const std::vector<int> ours = ancestors_of(getpid());
  std::vector<FoundJob> jobs =
      distinct_runs(filtered(runs, [](const RunningRun& run) { return is_own_process(run.pid); }));
  std::vector<FoundJob> scripts;
  for (const int pid : all_process_ids()) {
    if (!is_own_process(pid) || has(ours, pid) || !has_python_program(pid)) {
      continue;
    }
    const std::vector<int> ancestors = ancestors_of(pid);
    if (any(runs, [&](const RunningRun& run) { return has(ancestors, run.pid); })) {
      continue;
    }
    const FoundJob job = job_around(pid, knowledge);
    const bool trains = job.root != pid || has_mapped(pid, "/libtorch") || has_mapped(pid, "/libcuda.") ||
                        has_mapped(pid, "/jaxlib/");
    std::vector<FoundJob>& kind = trains ? jobs : scripts;
    if (FoundJob* known = first(kind, [&](const FoundJob& one) {
          return one.root == job.root && (one.port == job.port || one.port.empty());
        })) {
      known->port = job.port;
    } else {
      kind.push_back(job);
    }
  }
  // A job that another has started is a part of that.
  const std::vector<FoundJob>& candidates = jobs.empty() ? scripts : jobs;
  return filtered(candidates, [&](const FoundJob& job) {
    const std::vector<int> ancestors = ancestors_of(job.root);
    return !any(candidates,
                [&](const FoundJob& other) { return other.port.empty() && has(ancestors, other.root); });
  });
}

Result<FoundJob> only_job(const std::vector<FoundJob>& jobs) {
  if (jobs.size() == 1) {
    return jobs.front();
  }
  if (jobs.empty()) {
    return fail(
        "no Python job of yours runs on this machine; run this where the job does, or name its process id");
  }
  const Strings names = mapped(jobs, [](const FoundJob& job) {
    return fmt::format("{} ({})", job.named, join(arguments_of(job.named), " ").substr(0, 80));
  });
  return fail("several jobs are running, so name one by its process id: {jobs}", format_list(names, 12));
}

}  // namespace

Result<FoundJob> find_job(std::optional<int> pid, const LiveKnowledge& knowledge) {
  const std::vector<RunningRun> runs = find_runs();
  if (!pid) {
    return only_job(users_jobs(runs, knowledge));
  }
  if (const auto status = process_status(*pid); !status || status->state == RunState::ended) {
    return fail("there is no process {pid} on this machine", *pid);
  }
  std::vector<int> lineage{*pid};
  append(lineage, ancestors_of(*pid));
  for (const int member : lineage) {
    if (const RunningRun* run = first(runs, [&](const RunningRun& one) { return one.pid == member; })) {
      return FoundJob{run->pid, "", *run};
    }
  }
  const auto started =
      filtered(runs, [&](const RunningRun& run) { return has(ancestors_of(run.pid), *pid); });
  return started.empty() ? job_around(*pid, knowledge) : only_job(distinct_runs(started));
}

}  // namespace gpuready::monitor

#pragma once

#include "monitor/live/rank_roles.h"
#include "monitor/live/samples.h"
#include "monitor/stacks/memory_access.h"

namespace gpuready::monitor {

// Finds the ranks among a process and its descendants, and samples their stacks and counters.
class RankSampler {
public:
  // With `port`, ranks that have another MASTER_PORT are left out, since one shell may have started two jobs.
  RankSampler(int root, const LiveKnowledge& knowledge, MemoryOpener open_memory, std::string port = "");

  // Looks for new and ended processes. It costs more than a sample, and the next sample has the counters.
  void scan();
  JobSample sample();

  // As of the last scan.
  std::vector<ProcessStatus> descendants() const;
  const std::vector<RankRole>& ranks() const { return m_ranks; }
  // The rank itself, and all that it has started except other ranks.
  std::vector<int> processes_of(const RankRole& rank) const;
  // The mean time for one stack, with all that is read beside it.
  std::optional<double> seconds_for_stack() const;

private:
  struct Process {
    ProcessStatus status;
    ProcessFacts facts;
    int scans = 0;
    bool uses_cuda = false;
    std::optional<StackReader> reader;
    int attempts = 0;
    std::optional<double> running_seconds;
    bool follows_thread = false;
    ProcessSample last;
  };

  void identify(Process& process) const;
  void attach(Process& process);
  SourceLine source_line(int pid, const std::string& file, int line);
  std::optional<Activity> read_activity(Process& process);
  const ProcessSample& sample_process(Process& process);
  Counters counters_of(const RankRole& rank) const;

  int m_root;
  const LiveKnowledge& m_knowledge;
  MemoryOpener m_open_memory;
  std::string m_port;
  ProcessTree m_tree;
  RuntimeFinder m_runtimes;
  ActivityClassifier m_classifier;
  std::map<int, Process> m_processes;
  std::vector<RankRole> m_ranks;
  std::map<std::pair<std::string, int>, SourceLine> m_source_lines;
  bool m_has_new_scan = false;
  double m_allowed_cpus = 0;
  double m_reading_seconds = 0;
  double m_readings = 0;
};

}  // namespace gpuready::monitor

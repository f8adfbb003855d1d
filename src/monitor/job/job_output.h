#pragma once

#include <vector>

#include "monitor/job/file_follower.h"
#include "monitor/job/output_relay.h"

namespace gpuready::monitor {

// Reads what a job writes, in a process on which the job does not depend.
class JobOutputReader {
public:
  // What that process must keep open.
  std::vector<int> descriptors() const;
  // Waits up to `seconds`. Gives whole lines, so that the two streams do not break into each other's.
  std::string read(double seconds);
  // Whether the job has ended, and all but the rest of its files has been read.
  bool has_ended() const;
  // Once it has ended. Of a file that is too long for the time, the middle is left out.
  void read_rest(double seconds, const std::function<void(std::string_view)>& take);
  // What was not read, such as "the job's standard output".
  Strings unread_parts() const;

private:
  friend class JobOutput;

  struct Source {
    os::Descriptor copy;
    std::optional<FileFollower> file;
    std::string unfinished;

    std::string whole_lines(std::string_view bytes);
  };

  std::vector<Source> m_sources;
  os::Descriptor m_job_running;
  bool m_more_in_files = false;
  Strings m_unread;
};

// Decides what a job gets as its standard output and error. A file or a device is handed over as it is, and
// a file is read back. Only a pipe, a socket or a terminal is relayed.
class JobOutput {
public:
  explicit JobOutput(const Strings& command);

  JobOutputReader take_reader() { return std::move(m_reader); }
  // What the job gets as STDOUT_FILENO or STDERR_FILENO.
  int job_end(int stream) const;
  // Once the job has been started.
  void release_job_ends();
  // Once the job has ended. Each relay must then be attended to until it is drained.
  void ask_to_drain();
  std::vector<OutputRelay>& relays() { return m_relays; }

private:
  bool add(const std::vector<int>& streams, const Strings& command);

  std::vector<OutputRelay> m_relays;
  std::vector<int> m_job_ends{0, 1, 2};
  os::Descriptor m_job_running;
  JobOutputReader m_reader;
};

}  // namespace gpuready::monitor

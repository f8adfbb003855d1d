#pragma once

#include <vector>

#include "monitor/job/file_follower.h"
#include "monitor/job/output_relay.h"

namespace gpuready::monitor {

// Reads what a job writes, in a process on which the job does not depend.
class JobOutputReader {
public:
  // That process must keep these open.
  std::vector<int> descriptors() const;
  // Waits up to `seconds`. Returns whole lines, so that the two streams do not mix within a line.
  std::string read(double seconds);
  // Whether the job has ended and its relayed streams have been read. Files may have more.
  bool has_ended() const;
  // Reads the rest of the files. If `seconds` are not enough for a file, its middle is skipped.
  void read_rest(double seconds, const std::function<void(std::string_view)>& take);
  // A message for each part of the output that was not read.
  Strings omissions() const;

private:
  friend class JobOutput;

  // Either a relay's copy of a stream, or a file.
  struct Source {
    os::Descriptor copy;
    std::optional<FileFollower> file;
    std::string partial_line;

    std::string whole_lines(std::string_view bytes);
  };

  std::vector<Source> m_sources;
  os::Descriptor m_job_running;  // a pipe that is closed when the job ends
  bool m_more_in_files = false;
  Strings m_omissions;
};

// Decides what a job gets as its standard output and error. A file or a device is passed on unchanged, and
// a file is read back. Only a pipe, a socket or a terminal is relayed.
class JobOutput {
public:
  explicit JobOutput(const Strings& command);

  JobOutputReader take_reader() { return std::move(m_reader); }
  // What the job gets as STDOUT_FILENO or STDERR_FILENO.
  int job_descriptor(int stream) const { return m_job_descriptors.at(stream); }
  // Call this when the job has been started.
  void close_job_descriptors();
  // Call this when the job has ended. Then handle each relay's messages until it is drained.
  void ask_to_drain();
  std::vector<OutputRelay>& relays() { return m_relays; }

private:
  // `streams` all lead to one destination. False if their output cannot be read.
  bool try_capture(const std::vector<int>& streams, const Strings& command);

  std::vector<OutputRelay> m_relays;
  std::vector<int> m_job_descriptors{0, 1, 2};
  os::Descriptor m_job_running;
  JobOutputReader m_reader;
};

}  // namespace gpuready::monitor

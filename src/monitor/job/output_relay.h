#pragma once

#include <functional>
#include <optional>

#include "monitor/job/output_pump.h"
#include "os/process.h"

namespace gpuready::monitor {

// Copies a job's output on its way to a pipe, socket or terminal, which cannot be read back. A pump process
// moves the bytes. It outlives this process, which restarts it if it dies. If both are killed, a standby
// shell runs `cat` in their place.
class OutputRelay {
public:
  // Nothing if a system call fails. The job should then get `stream` itself.
  static std::optional<OutputRelay> open(int stream, os::Descriptor copy);

  int job_descriptor() const { return m_job_descriptor.number(); }
  void close_job_descriptor() { m_job_descriptor.close(); }
  // Returns whether the size changed.
  bool copy_window_size() const;

  // Call handle_message() when this is readable.
  int control_socket() const { return m_control.number(); }
  void handle_message(const std::function<bool()>& job_has_ended);
  // Asks the pump to deliver what the job has written so far, and to close the copy.
  void ask_to_drain();
  bool is_drained() const { return !m_control; }
  // Whether the job ended with undelivered output that, without the relay, would have caused SIGPIPE.
  bool lost_output() const { return m_lost_output; }

private:
  void start_standby();
  void start_pump();
  std::size_t undelivered_bytes() const;

  OutputRoute m_route;
  os::Descriptor m_job_descriptor;
  os::Descriptor m_copy;
  os::Descriptor m_control;
  os::Process m_pump;
  std::size_t m_capacity = 64U << 10;  // of the destination, before we enlarged it
  bool m_draining = false;
  bool m_lost_output = false;
};

}  // namespace gpuready::monitor

#pragma once

#include <functional>
#include <optional>

#include "monitor/job/output_carrier.h"
#include "os/helper.h"

namespace gpuready::monitor {

// Stands between a job and a pipe, socket or terminal, which cannot be read back, and makes a copy of what
// passes. The carrier is a process that outlives this one, and is started again if it dies. If both are
// killed, the system's `cat` takes over.
class OutputRelay {
public:
  // Nothing if the system lacks the means; the job should then get `stream` itself.
  static std::optional<OutputRelay> open(int stream, os::Descriptor copy);

  int job_end() const { return m_job_end.number(); }
  void release_job_end() { m_job_end = os::Descriptor(); }
  // Whether it had changed.
  bool copy_window_size() const;

  // Call attend() when this has input.
  int notices() const { return m_control.number(); }
  void attend(const std::function<bool()>& job_has_ended);
  // Asks for what the job has written so far to be passed on, and the copy to be ended.
  void ask_to_drain();
  bool is_drained() const { return !m_control; }
  // Whether the job got rid of output, and ended, where without us it would have had SIGPIPE.
  bool lost_output() const { return m_lost_output; }

private:
  void start_standby();
  void start_carrier();
  std::size_t undelivered_bytes() const;

  OutputRoute m_route;
  os::Descriptor m_job_end;
  os::Descriptor m_copy;
  os::Descriptor m_control;
  os::Helper m_carrier;
  std::size_t m_capacity = 64U << 10;  // of the destination, before we enlarged it
  bool m_draining = false;
  bool m_lost_output = false;
};

}  // namespace gpuready::monitor

#include "os/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "os/host.h"
#include "util/ranges.h"

namespace gpuready::os {
namespace {

// The writing end. Reading never blocks.
Descriptor open_worker_pipe(Descriptor& reading) {
  PipeEnds ends = PipeEnds::open();
  make_nonblocking(ends.reading.number());
  reading = std::move(ends.reading);
  return std::move(ends.writing);
}

// Takes a bounded amount, so that a flood cannot keep deadlines from being looked at.
void read_waiting(Descriptor& source, std::string& text) {
  std::array<char, 65536> buffer{};
  for (int reads = 0; source && reads < 32; ++reads) {
    const ssize_t count = read(source.number(), buffer.data(), buffer.size());
    if (count < 0) {
      return;
    }
    if (count == 0) {
      source = Descriptor();
    }
    text.append(buffer.data(), count);
  }
}

void detach_worker(pid_t parent, const Descriptor& log, const VariableChanges& variables) {
  setpgid(0, 0);
  end_with(parent);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    std::signal(number, SIG_DFL);
  }
  // A crash is an expected result, and the core file of a CUDA process takes gigabytes.
  forbid_core_files();
  const Descriptor nowhere(open("/dev/null", O_RDONLY));
  dup2(nowhere.number(), STDIN_FILENO);
  dup2(log.number(), STDOUT_FILENO);
  dup2(log.number(), STDERR_FILENO);
  change_variables(variables);
}

bool set_turn_lock(const Descriptor& file, short type) {
  struct flock lock {};
  lock.l_type = type;
  return fcntl(file.number(), F_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

}  // namespace

Result<Worker> Worker::start(const std::function<void(int)>& work, const VariableChanges& variables) {
  Worker worker;
  const Descriptor line_sink = open_worker_pipe(worker.m_line_source);
  const Descriptor log_sink = open_worker_pipe(worker.m_log_source);
  const pid_t parent = getpid();
  worker.m_id = line_sink && log_sink ? fork() : -1;
  if (worker.m_id < 0) {
    return fail("cannot start a process: {}", system_error_text());
  }
  if (worker.m_id == 0) {
    // Nothing may unwind into the parent's frames, whose destructors remove files and end other workers.
    try {
      detach_worker(parent, log_sink, variables);
      fcntl(line_sink.number(), F_SETFD, 0);
      work(line_sink.number());
      _exit(0);
    } catch (const std::exception& error) {
      write_all(STDERR_FILENO, error.what());
    } catch (...) {
      write_all(STDERR_FILENO, "an unknown exception");
    }
    _exit(1);
  }
  // Both do this, so that the group exists whichever runs first.
  setpgid(worker.m_id, worker.m_id);
  return worker;
}

void Worker::wait_for_any(const std::vector<const Worker*>& workers) {
  std::vector<pollfd> sources;
  for (const Worker* worker : workers) {
    sources.push_back({worker->m_line_source.number(), POLLIN, 0});
    sources.push_back({worker->m_log_source.number(), POLLIN, 0});
  }
  // One that has closed its pipes is about to end, which poll() would not show.
  const bool ending = any(workers, [](const Worker* worker) { return !worker->m_line_source; });
  poll(sources.data(), sources.size(), ending ? 2 : 50);
}

Worker::Worker(Worker&& other) noexcept
    : m_id(std::exchange(other.m_id, 0)),
      m_line_source(std::move(other.m_line_source)),
      m_log_source(std::move(other.m_log_source)),
      m_partial_line(std::move(other.m_partial_line)),
      m_log(std::move(other.m_log)) {}

Worker::~Worker() {
  if (m_id <= 0) {
    return;
  }
  kill();
  // Giving a GPU's memory back takes a moment.
  reap_within(m_id, std::chrono::seconds(2));
}

Strings Worker::take_lines() {
  constexpr std::size_t k_most_kept = 4U << 20;
  read_waiting(m_log_source, m_log);
  if (m_log.size() > k_most_kept) {
    m_log.erase(k_most_kept / 4, m_log.size() - k_most_kept / 2);
  }
  read_waiting(m_line_source, m_partial_line);
  Strings complete =
      mapped(split(m_partial_line, '\n'), [](std::string_view line) { return std::string(line); });
  m_partial_line = complete.back();
  complete.pop_back();
  return complete;
}

std::optional<int> Worker::status() const {
  // It is left unreaped, so that its id names its group and no other until the destructor has run.
  siginfo_t ending{};
  if (waitid(P_PID, m_id, &ending, WEXITED | WNOHANG | WNOWAIT) != 0) {
    return 0;  // With SIGCHLD ignored, the kernel has reaped it.
  }
  if (ending.si_pid == 0) {
    return std::nullopt;
  }
  return ending.si_code == CLD_EXITED ? ending.si_status : 128 + ending.si_status;
}

void Worker::kill() const {
  ::kill(-m_id, SIGKILL);
}

Turnstile::Turnstile() : m_file(memfd_create("turnstile", MFD_CLOEXEC)) {}

bool Turnstile::try_enter() const {
  return set_turn_lock(m_file, F_WRLCK);
}

void Turnstile::leave() const {
  set_turn_lock(m_file, F_UNLCK);
}

bool move_to_cpus(std::string_view cpus) {
  cpu_set_t allowed;
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    return true;
  }
  for (const std::string_view range : split(cpus, ',')) {
    const auto low = parse_integer(split_once(range, "-").first).value_or(CPU_SETSIZE);
    const auto high = parse_integer(split_once(range, "-").second).value_or(low);
    for (auto cpu = low; cpu <= high && cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) {
        CPU_SET(cpu, &chosen);
      }
    }
  }
  return CPU_COUNT(&chosen) > 0 && sched_setaffinity(0, sizeof(chosen), &chosen) == 0;
}

}  // namespace gpuready::os

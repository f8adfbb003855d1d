// A child may hang, flood its pipes, or be stuck in the kernel where even SIGKILL does not end it. So pipes
// are read without blocking and in bounded amounts, and no wait for a killed child is endless. A fork shares
// the parent's stack frames, whose destructors remove files and kill other children, so a fork always leaves
// through _exit().
#include "os/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <numeric>
#include <thread>

#include "os/ownership.h"
#include "os/terminal.h"
#include "os/this_process.h"
#include "util/ranges.h"

namespace gpuready::os {
namespace {

constexpr std::array k_deferred_signals{SIGINT, SIGTERM, SIGHUP, SIGPIPE};

std::atomic<int>& pending_signal() {
  static std::atomic<int> number = 0;
  return number;
}

// A null-terminated array, as exec wants it. It points into `strings`.
std::vector<char*> pointers_to(Strings& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::transform(strings.begin(), strings.end(), pointers.begin(), [](std::string& s) { return s.data(); });
  return pointers;
}

Strings environment_with(const VariableChanges& changes) {
  VariableChanges variables = changes;
  for (const auto& [name, value] : all_variables()) {
    variables.emplace(name, value);
  }
  // Like find_tool(), the program must not find other programs in the current folder.
  const std::string path = variables["PATH"].value_or("");
  Strings folders;
  for (const std::string_view folder : split(path, ':')) {
    if (folder.starts_with('/')) {
      folders.emplace_back(folder);
    }
  }
  variables["PATH"] = folders.empty() ? std::nullopt : std::optional(join(folders, ":"));
  std::erase_if(variables, [](const auto& entry) { return !entry.second; });
  return mapped(variables, [](const auto& entry) { return entry.first + "=" + *entry.second; });
}

// Returns only in the parent, with the child's id or -1.
pid_t fork_and_run(Lifetime lifetime, const std::function<void()>& task) noexcept {
  const pid_t parent = getpid();
  if (const pid_t child = fork(); child != 0) {
    return child;
  }
  if (lifetime == Lifetime::detached && (setsid() < 0 || fork() != 0)) {
    _exit(0);
  }
  if (lifetime == Lifetime::ends_with_parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) {
      _exit(1);
    }
  }
  try {
    task();
    _exit(0);
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, error.what());
    write_all(STDERR_FILENO, "\n");
  } catch (...) {
    _exit(1);
  }
  _exit(1);
}

// Also replaces the command line, so that neither `pkill` nor `pkill -f` for the parent reaches this process.
void set_process_name(const std::string& name) {
  prctl(PR_SET_NAME, name.c_str());
  const std::string arguments = read_bytes("/proc/self/cmdline").value_or("");
  if (arguments.size() > name.size() && std::strcmp(arguments.c_str(), program_invocation_name) == 0) {
    std::memset(program_invocation_name, 0, arguments.size());
    name.copy(program_invocation_name, name.size());
  }
}

void close_descriptors_except(const std::vector<int>& kept) {
  std::vector<int> numbers = mapped(names_in("/proc/self/fd"), [](const std::string& name) {
    return static_cast<int>(parse_integer(name).value_or(0));
  });
  // A chroot may lack /proc. Guess then, because a helper that holds both ends of a pipe waits for ever.
  if (numbers.empty()) {
    numbers.resize(1024);
    std::iota(numbers.begin(), numbers.end(), 0);
  }
  for (const int number : numbers) {
    if (number > STDERR_FILENO && !has(kept, number)) {
      close(number);
    }
  }
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (!has(kept, stream)) {
      discard_stream(stream);
    }
  }
}

}  // namespace

Result<Process> Process::start(const Command& command) {
  const std::string& name = command.words.front();
  const auto failure = [&](int error) {
    return fail("cannot start {program}: {reason}", name, std::strerror(error));
  };
  const auto program = contains(name, "/") ? name : find_tool(name);
  if (!program) {
    return failure(ENOENT);
  }
  const bool is_echoed = command.errors == Command::Errors::also_shown;
  Pipe output = Pipe::open();
  // On a pseudo-terminal the child still draws its progress bars, and we still get a copy.
  Pipe errors = is_echoed && is_terminal(STDERR_FILENO) ? Pipe::open_pty_like(STDERR_FILENO) : Pipe();
  if (!errors.write_end) {
    errors = Pipe::open();
  }
  if (!output.write_end || !errors.write_end) {
    return failure(errno);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output.write_end.number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.write_end.number(), STDERR_FILENO);
  Strings arguments = command.words;
  Strings environment = environment_with(command.variables);
  pid_t id = 0;
  const int error = posix_spawn(&id, program->c_str(), &actions, nullptr, pointers_to(arguments).data(),
                                pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return failure(error);
  }
  Process process;
  process.m_id = id;
  process.m_output = {std::move(output.read_end)};
  process.m_errors = {std::move(errors.read_end), is_echoed};
  if (command.timeout) {
    process.m_options.deadline = steady_seconds() + command.timeout->count();
  }
  return process;
}

Result<Process> Process::fork_worker(const std::function<void(int)>& task, const VariableChanges& variables) {
  Pipe output = Pipe::open();
  Pipe log = Pipe::open();
  Process process;
  if (output.write_end && log.write_end) {
    process.m_id = fork_and_run(Lifetime::ends_with_parent, [&] {
      setpgid(0, 0);
      for (const int number : k_deferred_signals) {
        std::signal(number, SIG_DFL);
      }
      // A crash is an expected result, and a core dump may take gigabytes.
      disable_core_dumps();
      discard_stream(STDIN_FILENO);
      dup2(log.write_end.number(), STDOUT_FILENO);
      dup2(log.write_end.number(), STDERR_FILENO);
      fcntl(output.write_end.number(), F_SETFD, 0);
      change_variables(variables);
      task(output.write_end.number());
    });
  }
  if (!process) {
    return fail("cannot start a process: {reason}", system_error_text());
  }
  // Parent and child both do this, so that the group exists whichever runs first.
  setpgid(process.m_id, process.m_id);
  // A killed worker may take a moment to release a device.
  process.m_options = {.has_own_group = true, .kill_timeout = Seconds(2)};
  process.m_output = {std::move(output.read_end)};
  process.m_errors = {.pipe = std::move(log.read_end), .limit = 4U << 20};
  return process;
}

Result<Process> Process::fork_function(const std::function<std::string()>& function, Seconds timeout) {
  auto process = fork_worker([&](int output) { write_all(output, function()); }, {});
  if (process) {
    process->m_options = {.has_own_group = true, .deadline = steady_seconds() + timeout.count()};
  }
  return process;
}

Process Process::fork_helper(const std::string& name, const std::vector<int>& descriptors,
                             const std::function<void()>& task, Lifetime lifetime) {
  // Blocked before the fork, so that no signal can reach the helper at its start.
  sigset_t all_signals;
  sigset_t old_mask;
  sigfillset(&all_signals);
  sigprocmask(SIG_BLOCK, &all_signals, &old_mask);
  Process process;
  process.m_options = {.lifetime = lifetime, .kill_timeout = Seconds(0.05)};
  process.m_id = fork_and_run(lifetime, [&] {
    set_process_name(name);
    close_descriptors_except(descriptors);
    task();
  });
  sigprocmask(SIG_SETMASK, &old_mask, nullptr);
  if (process && lifetime == Lifetime::detached) {
    waitpid(std::exchange(process.m_id, 0), nullptr, 0);
  }
  return process;
}

Process& Process::operator=(Process&& other) noexcept {
  std::swap(m_id, other.m_id);
  std::swap(m_options, other.m_options);
  std::swap(m_output, other.m_output);
  std::swap(m_errors, other.m_errors);
  return *this;
}

Process::~Process() {
  double deadline = 0;
  if (m_id > 0 && m_options.lifetime == Lifetime::ends_with_parent) {
    kill();
    deadline = steady_seconds() + m_options.kill_timeout.count();
  }
  while (m_id > 0 && waitpid(m_id, nullptr, WNOHANG) == 0 && steady_seconds() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void Process::Capture::read_available() {
  // The reads are counted, so that a flood cannot keep the caller from checking its timeout.
  for (int reads = 0; pipe && reads < 32 && wait_for_input(pipe.number(), 0); ++reads) {
    const std::string bytes = read_some(pipe.number());
    if (bytes.empty()) {
      pipe.close();
    } else if (is_echoed) {
      write_all(STDERR_FILENO, bytes);
    }
    text += bytes;
  }
  if (text.size() > limit) {
    text.erase(limit / 4, text.size() - limit / 2);
  }
}

void Process::wait_for_any(const std::vector<const Process*>& processes) {
  std::vector<pollfd> pipes;
  for (const Process* process : processes) {
    pipes.push_back({process->m_output.pipe.number(), POLLIN, 0});
    pipes.push_back({process->m_errors.pipe.number(), POLLIN, 0});
  }
  // A process that has closed its output is about to end, and poll() does not report that.
  const bool is_ending = any(processes, [](const Process* process) { return !process->m_output.pipe; });
  poll(pipes.data(), pipes.size(), is_ending ? 1 : 50);
}

ProcessResult Process::wait() {
  const auto read_pipes = [&] {
    wait_for_any({this});
    m_output.read_available();
    m_errors.read_available();
  };
  std::optional<int> exit_status;
  bool was_interrupted = false;
  do {
    read_pipes();
    exit_status = status();
    if (!exit_status && interruption() != 0 && !std::exchange(was_interrupted, true)) {
      ::kill(m_id, SIGTERM);
    }
  } while (!exit_status && (!m_options.deadline || steady_seconds() < *m_options.deadline));
  if (exit_status && (m_output.pipe || m_errors.pipe)) {
    read_pipes();
  }
  return {exit_status.value_or(0), !exit_status, std::move(m_output.text), std::move(m_errors.text)};
}

Strings Process::take_lines() {
  m_errors.read_available();
  m_output.read_available();
  Strings parts = mapped(split(m_output.text, '\n'), [](std::string_view line) { return std::string(line); });
  m_output.text = parts.back();
  parts.pop_back();
  return parts;
}

std::optional<int> Process::status() const {
  // Only the destructor reaps the child. Until then its id cannot be reused, so kill() is safe.
  siginfo_t info{};
  if (waitid(P_PID, m_id, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
    return 0;  // With SIGCHLD ignored, the kernel has reaped it.
  }
  if (info.si_pid == 0) {
    return std::nullopt;
  }
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

void Process::kill() const {
  if (m_id > 0 && (m_options.has_own_group || !status())) {
    ::kill(m_options.has_own_group ? -m_id : m_id, SIGKILL);
  }
}

Result<ProcessResult> run_command(const Command& command) {
  return Process::start(command).map([](Process process) { return process.wait(); });
}

std::error_code exec(Strings words) {
  const std::vector<char*> arguments = pointers_to(words);
  execvp(arguments.front(), arguments.data());
  return {errno, std::generic_category()};
}

void defer_interruptions() {
  pending_signal() = 0;
  struct sigaction action {};
  action.sa_handler = [](int number) { pending_signal() = number; };
  for (const int number : k_deferred_signals) {
    struct sigaction old {};
    // A signal that is ignored, as under nohup, stays ignored.
    if (sigaction(number, nullptr, &old) == 0 && old.sa_handler != SIG_IGN) {
      sigaction(number, &action, nullptr);
    }
  }
}

int interruption() {
  return pending_signal();
}

}  // namespace gpuready::os

#include "os/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "os/children.h"
#include "os/host.h"
#include "os/ownership.h"
#include "util/ranges.h"

namespace gpuready::os {
namespace {

std::atomic<int>& pending_signal() {
  static std::atomic<int> number = 0;
  return number;
}

Strings environment_with(const VariableChanges& changes) {
  auto variables = all_variables();
  for (const auto& [name, value] : changes) {
    if (value) {
      variables[name] = *value;
    } else {
      variables.erase(name);
    }
  }
  // A tool must not find its own helpers in the current folder either.
  if (const auto path = variables.find("PATH"); path != variables.end()) {
    path->second = absolute_entries(path->second);
    if (path->second.empty()) {
      variables.erase(path);
    }
  }
  return mapped(variables, [](const auto& entry) { return entry.first + "=" + entry.second; });
}

// Reads what is ready, keeping the newest part of a flood. Closes the descriptor at its end.
std::string_view drain_into(Descriptor& source, std::string& text) {
  constexpr std::size_t k_most_kept = 16U << 20;
  std::array<char, 16384> buffer{};
  const ssize_t count = read(source.number(), buffer.data(), buffer.size());
  if (count <= 0) {
    source = count < 0 && errno == EINTR ? std::move(source) : Descriptor();
    return {};
  }
  text.erase(0, text.size() > k_most_kept ? k_most_kept / 2 : 0);
  text.append(buffer.data(), count);
  return std::string_view(text).substr(text.size() - count);
}

}  // namespace

Child::Child(std::optional<Seconds> deadline) {
  if (deadline) {
    m_deadline =
        std::chrono::steady_clock::now() + std::chrono::duration_cast<std::chrono::milliseconds>(*deadline);
  }
}

Child::Child(Child&& other) noexcept
    : m_id(std::exchange(other.m_id, 0)),
      m_output(std::move(other.m_output)),
      m_errors(std::move(other.m_errors)),
      m_error_mode(other.m_error_mode),
      m_deadline(other.m_deadline) {}

Child::~Child() {
  if (m_id <= 0) {
    return;
  }
  kill(m_id, SIGKILL);
  reap_within(m_id, std::chrono::milliseconds(200));
}

Result<Child> Child::start(const Command& command) {
  const std::string& name = command.words.front();
  const auto program = contains(name, "/") ? name : find_tool(name);
  if (!program) {
    errno = ENOENT;
    return fail("cannot start {}: {}", name, system_error_text());
  }
  const bool draws = command.errors == Command::Errors::also_shown && is_terminal(STDERR_FILENO);
  PipeEnds output = PipeEnds::open();
  // With a terminal, the child draws its progress bars while we keep a copy of what it says.
  PipeEnds errors = draws ? PipeEnds::open_terminal_like(STDERR_FILENO) : PipeEnds();
  if (!errors.writing) {
    errors = PipeEnds::open();
  }
  if (!output.writing || !errors.writing) {
    return fail("cannot start {}: {}", command.words.front(), system_error_text());
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output.writing.number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.writing.number(), STDERR_FILENO);
  Strings arguments = command.words;
  Strings environment = environment_with(command.variables);
  Child child(command.deadline);
  const int error = posix_spawn(&child.m_id, program->c_str(), &actions, nullptr,
                                pointers_to(arguments).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    child.m_id = 0;
    errno = error;
    return fail("cannot start {}: {}", command.words.front(), system_error_text());
  }
  child.m_output = std::move(output.reading);
  child.m_errors = std::move(errors.reading);
  child.m_error_mode = command.errors;
  return child;
}

Result<Child> Child::fork_for(const std::function<std::string()>& work, Seconds deadline) {
  PipeEnds output = PipeEnds::open();
  const pid_t parent = getpid();
  Child child(deadline);
  child.m_id = output.writing ? fork() : -1;
  if (child.m_id < 0) {
    return fail("cannot start a process: {}", system_error_text());
  }
  if (child.m_id == 0) {
    end_with(parent);
    // If it hangs, it must not hold open the pipes of whoever reads our report.
    const Descriptor nowhere(open("/dev/null", O_RDWR));
    for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      dup2(nowhere.number(), standard);
    }
    _exit(write_all(output.writing.number(), work()) ? 0 : 1);
  }
  child.m_output = std::move(output.reading);
  return child;
}

bool Child::overdue() const {
  return m_deadline && std::chrono::steady_clock::now() > *m_deadline;
}

void Child::collect(Completion& completion) {
  std::array<pollfd, 2> waiting{{{m_output.number(), POLLIN, 0}, {m_errors.number(), POLLIN, 0}}};
  // With both closed, this is a short sleep until the process has ended.
  int pause = m_output || m_errors ? 50 : 1;
  while (poll(waiting.data(), waiting.size(), pause) > 0) {
    const std::size_t errors_before = completion.errors.size();
    const bool output_grew = waiting[0].revents != 0 && !drain_into(m_output, completion.output).empty();
    const std::string_view said = waiting[1].revents != 0 ? drain_into(m_errors, completion.errors) : "";
    if (m_error_mode == Command::Errors::also_shown) {
      write_all(STDERR_FILENO, said);
    }
    const bool grew = output_grew || completion.errors.size() != errors_before;
    if (grew && overdue() && completion.output.size() + completion.errors.size() > (1U << 20)) {
      return;
    }
    waiting[0].fd = m_output.number();
    waiting[1].fd = m_errors.number();
    pause = 0;
  }
}

Completion Child::wait() {
  Completion completion;
  bool forwarded = false;
  int status = 0;
  for (;;) {
    collect(completion);
    if (waitpid(m_id, &status, WNOHANG) != 0) {
      break;
    }
    if (overdue()) {
      completion.timed_out = true;
      return completion;
    }
    if (interruption() != 0 && !std::exchange(forwarded, true)) {
      kill(m_id, SIGTERM);
    }
  }
  m_id = 0;
  if (m_output || m_errors) {
    collect(completion);
  }
  completion.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return completion;
}

Result<Completion> run_command(const Command& command) {
  return Child::start(command).map([](Child child) { return child.wait(); });
}

void defer_interruptions() {
  pending_signal() = 0;
  struct sigaction action {};
  action.sa_handler = [](int number) { pending_signal() = number; };
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction old {};
    // Under nohup a signal is ignored, and must stay so.
    if (sigaction(number, nullptr, &old) == 0 && old.sa_handler != SIG_IGN) {
      sigaction(number, &action, nullptr);
    }
  }
}

int interruption() {
  return pending_signal();
}

}  // namespace gpuready::os

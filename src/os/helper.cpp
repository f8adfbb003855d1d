#include "os/helper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <numeric>

#include "os/children.h"
#include "util/ranges.h"

namespace gpuready::os {
namespace {

// A signal sent by name to gpuready or to its job must not seem to have reached the whole process group.
void take_name(const std::string& name) {
  prctl(PR_SET_NAME, name.c_str());
  const std::string arguments = read_bytes("/proc/self/cmdline").value_or("");
  if (arguments.size() > name.size() && std::strcmp(arguments.c_str(), program_invocation_name) == 0) {
    std::memset(program_invocation_name, 0, arguments.size());
    name.copy(program_invocation_name, name.size());
  }
}

// Without /proc, as in a bare chroot, they are guessed: a helper that keeps a pipe's other end waits for
// ever.
std::vector<int> open_descriptors() {
  constexpr std::size_t k_guessed = 1024;
  std::vector<int> numbers = mapped(names_in("/proc/self/fd"), [](const std::string& name) {
    return static_cast<int>(parse_integer(name).value_or(0));
  });
  if (numbers.empty()) {
    numbers.resize(k_guessed);
    std::iota(numbers.begin(), numbers.end(), 0);
  }
  return numbers;
}

void keep_only(const std::vector<int>& descriptors) {
  for (const int number : open_descriptors()) {
    if (number > STDERR_FILENO && !has(descriptors, number)) {
      close(number);
    }
  }
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (!has(descriptors, standard)) {
      discard_stream(standard);
    }
  }
}

}  // namespace

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Helper Helper::start(const std::string& name, const std::vector<int>& descriptors,
                     const std::function<void()>& task, Life life) {
  sigset_t every;
  sigset_t before;
  sigfillset(&every);
  sigprocmask(SIG_BLOCK, &every, &before);
  const pid_t parent = getpid();
  Helper helper;
  helper.m_life = life;
  helper.m_id = fork();
  if (helper.m_id != 0) {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    if (helper && life == Life::detached) {
      waitpid(std::exchange(helper.m_id, 0), nullptr, 0);
    }
    return helper;
  }
  if (life == Life::detached && (setsid() < 0 || fork() != 0)) {
    _exit(0);
  }
  if (life == Life::ends_with_us) {
    end_with(parent);
  }
  try {
    take_name(name);
    keep_only(descriptors);
    task();
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

Helper& Helper::operator=(Helper&& other) noexcept {
  const Helper replaced(std::move(*this));
  m_id = std::exchange(other.m_id, 0);
  m_life = other.m_life;
  return *this;
}

Helper::~Helper() {
  if (m_id <= 0 || waitpid(m_id, nullptr, WNOHANG) != 0 || m_life == Life::outlives_us) {
    return;
  }
  kill(m_id, SIGKILL);
  reap_within(m_id, std::chrono::milliseconds(50));
}

}  // namespace gpuready::os

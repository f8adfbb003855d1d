#include "os/observations.h"

#include <fcntl.h>

#include <array>
#include <atomic>
#include <ctime>

#include "os/files.h"
#include "os/host.h"
#include "util/parallel.h"

namespace gpuready::os {
namespace {

// Some file systems keep times in whole seconds.
constexpr time_t k_settling_seconds = 2;

std::atomic<Observations*>& active_observations() {
  static std::atomic<Observations*> active = nullptr;
  return active;
}

// The change time is the kernel's own: unlike the modification time, no program can set it back.
std::string signature(std::uint64_t inode, std::uint64_t size, std::int64_t seconds,
                      std::int64_t nanoseconds) {
  return fmt::format("{:x} {:x} {:x} {:x}", inode, size, seconds, nanoseconds);
}

std::string present_signature(const std::string& path) {
  // A network file system would otherwise answer from attributes that are up to a minute old.
  struct statx fresh {};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_FORCE_SYNC, STATX_INO | STATX_SIZE | STATX_CTIME, &fresh) != 0) {
    return "";
  }
  return signature(fresh.stx_ino, fresh.stx_size, fresh.stx_ctime.tv_sec, fresh.stx_ctime.tv_nsec);
}

std::string present_answer(std::string_view key) {
  const std::string subject(key.substr(1));
  switch (static_cast<Observations::Question>(key.front())) {
    case Observations::Question::status:
      return present_signature(subject);
    case Observations::Question::link:
      return link_target(subject).value_or("");
    case Observations::Question::real_path:
      return real_path(subject).value_or("");
    case Observations::Question::variable:
      return variable(subject).value_or("");
  }
  return "unknown question";
}

}  // namespace

Observations::Observations() : m_start(time(nullptr)) {
  active_observations() = this;
}

Observations::~Observations() {
  active_observations() = nullptr;
}

void Observations::note(Question question, const std::string& subject,
                        const std::optional<std::string>& answer) {
  if (Observations* active = active_observations()) {
    std::string key = static_cast<char>(question) + subject;
    const std::lock_guard lock(active->m_mutex);
    const auto [entry, added] = active->m_answers.emplace(std::move(key), answer.value_or(""));
    active->m_spoiled |= !added && entry->second != answer.value_or("");
  }
}

void Observations::note_status(const std::string& path, const struct stat* status) {
  const Observations* active = active_observations();
  if (active == nullptr) {
    return;
  }
  if (status != nullptr && status->st_ctim.tv_sec > active->m_start - k_settling_seconds) {
    spoil();
  }
  note(Question::status, path,
       status != nullptr
           ? signature(status->st_ino, status->st_size, status->st_ctim.tv_sec, status->st_ctim.tv_nsec)
           : "");
}

void Observations::spoil() {
  if (Observations* active = active_observations()) {
    const std::lock_guard lock(active->m_mutex);
    active->m_spoiled = true;
  }
}

std::optional<std::string> Observations::serialize() const {
  if (m_spoiled) {
    return std::nullopt;
  }
  std::string text;
  for (const auto& [key, answer] : m_answers) {
    text.append(key).append(1, '\0').append(answer).append(1, '\0');
  }
  return text;
}

bool Observations::still_hold(std::string_view serialized) {
  constexpr std::size_t k_batch = 256;
  const auto parts = split(serialized, '\0');
  const std::size_t count = parts.size() / 2;
  std::atomic<bool> same = count > 0;
  parallel_for((count + k_batch - 1) / k_batch, [&](std::size_t batch) {
    for (std::size_t i = batch * k_batch; i < std::min(count, (batch + 1) * k_batch) && same; ++i) {
      if (parts[2 * i].empty() || present_answer(parts[2 * i]) != parts[2 * i + 1]) {
        same = false;
      }
    }
  });
  return same;
}

}  // namespace gpuready::os

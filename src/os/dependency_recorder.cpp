#include "os/dependency_recorder.h"

#include <fcntl.h>

#include <atomic>
#include <ctime>

#include "os/files.h"
#include "os/variables.h"
#include "util/parallel.h"

namespace gpuready::os {
namespace {

// Some file systems keep timestamps in whole seconds.
constexpr time_t k_timestamp_resolution = 2;

std::atomic<DependencyRecorder*>& active_recorder() {
  static std::atomic<DependencyRecorder*> active = nullptr;
  return active;
}

// Uses ctime, because a program can set mtime back.
std::string signature(std::uint64_t inode, std::uint64_t size, std::int64_t seconds,
                      std::int64_t nanoseconds) {
  return fmt::format("{:x} {:x} {:x} {:x}", inode, size, seconds, nanoseconds);
}

std::string current_signature(const std::string& path) {
  // A network file system would otherwise answer from attributes that are up to a minute old.
  struct statx fresh {};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_FORCE_SYNC, STATX_INO | STATX_SIZE | STATX_CTIME, &fresh) != 0) {
    return "";
  }
  return signature(fresh.stx_ino, fresh.stx_size, fresh.stx_ctime.tv_sec, fresh.stx_ctime.tv_nsec);
}

std::string current_result(std::string_view key) {
  const std::string subject(key.substr(1));
  switch (static_cast<DependencyRecorder::Kind>(key.front())) {
    case DependencyRecorder::Kind::status:
      return current_signature(subject);
    case DependencyRecorder::Kind::link:
      return link_target(subject).value_or("");
    case DependencyRecorder::Kind::real_path:
      return real_path(subject).value_or("");
    case DependencyRecorder::Kind::variable:
      return variable(subject).value_or("");
  }
  return "?";
}

}  // namespace

DependencyRecorder::DependencyRecorder() : m_start(time(nullptr)) {
  active_recorder() = this;
}

DependencyRecorder::~DependencyRecorder() {
  active_recorder() = nullptr;
}

void DependencyRecorder::record(Kind kind, const std::string& subject,
                                const std::optional<std::string>& result) {
  if (DependencyRecorder* active = active_recorder()) {
    std::string key = static_cast<char>(kind) + subject;
    const std::lock_guard lock(active->m_mutex);
    const auto [entry, added] = active->m_results.emplace(std::move(key), result.value_or(""));
    active->m_is_invalid |= !added && entry->second != result.value_or("");
  }
}

void DependencyRecorder::record_status(const std::string& path, const struct stat* status) {
  const DependencyRecorder* active = active_recorder();
  if (active == nullptr) {
    return;
  }
  if (status != nullptr && status->st_ctim.tv_sec > active->m_start - k_timestamp_resolution) {
    invalidate();
  }
  record(Kind::status, path,
         status != nullptr
             ? signature(status->st_ino, status->st_size, status->st_ctim.tv_sec, status->st_ctim.tv_nsec)
             : "");
}

void DependencyRecorder::invalidate() {
  if (DependencyRecorder* active = active_recorder()) {
    const std::lock_guard lock(active->m_mutex);
    active->m_is_invalid = true;
  }
}

std::optional<std::string> DependencyRecorder::serialize() const {
  if (m_is_invalid) {
    return std::nullopt;
  }
  std::string text;
  for (const auto& [key, result] : m_results) {
    text.append(key).append(1, '\0').append(result).append(1, '\0');
  }
  return text;
}

bool DependencyRecorder::are_unchanged(std::string_view serialized) {
  constexpr std::size_t k_batch = 256;
  const auto parts = split(serialized, '\0');
  const std::size_t count = parts.size() / 2;
  std::atomic<bool> same = count > 0;
  parallel_for((count + k_batch - 1) / k_batch, [&](std::size_t batch) {
    for (std::size_t i = batch * k_batch; i < std::min(count, (batch + 1) * k_batch) && same; ++i) {
      if (parts[2 * i].empty() || current_result(parts[2 * i]) != parts[2 * i + 1]) {
        same = false;
      }
    }
  });
  return same;
}

}  // namespace gpuready::os

#include "monitor/live/published_state.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "formats/json_codec.h"
#include "monitor/live/processes.h"
#include "os/process.h"

namespace gpuready::monitor {
namespace {

constexpr const char* k_state_file_name = "gpuready-state";
constexpr double k_stale_state_seconds = 10;

}  // namespace

StatePublisher::StatePublisher() : m_file(memfd_create(k_state_file_name, MFD_CLOEXEC)) {}

void StatePublisher::publish(const PublishedState& state) const {
  // The line break ends the state, so the file need never shrink.
  const std::string text = formats::json_line(state) + "\n";
  std::ignore = pwrite(m_file.number(), text.data(), text.size(), 0);
}

std::optional<PublishedState> RunningRun::read() const {
  // A read in the middle of a write differs from the next one.
  std::string earlier;
  for (int attempt = 0; attempt < 50; ++attempt) {
    const std::string text = os::read_bytes(state_path).value_or("");
    auto state = formats::parse_json_as<PublishedState>(split_once(text, "\n").first);
    if (std::exchange(earlier, text) == text && state) {
      return os::steady_seconds() < state->time + k_stale_state_seconds ? std::optional(std::move(*state))
                                                                        : std::nullopt;
    }
    poll(nullptr, 0, 5);
  }
  return std::nullopt;
}

std::vector<RunningRun> find_runs() {
  std::vector<RunningRun> runs;
  for (const int pid : all_process_ids()) {
    const auto status = process_status(pid);
    const std::string folder = fmt::format("/proc/{}/fd/", pid);
    for (const std::string& name :
         status && status->name == "job-observer" ? os::names_in(folder) : Strings()) {
      if (contains(os::link_target(folder + name).value_or(""), k_state_file_name)) {
        runs.push_back({status->parent, folder + name});
      }
    }
  }
  return runs;
}

}  // namespace gpuready::monitor

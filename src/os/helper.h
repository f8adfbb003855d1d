#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "os/channels.h"

namespace gpuready::os {

// Seconds on a clock that all processes share and that is never set back.
double steady_seconds();

// A copy of this process that does one task, so that a crash or hang in that task harms nothing else.
// It takes no signals, and is killed with this object. No other thread may be running when it starts.
class Helper {
public:
  // One that is detached is in a session of its own, and is not our child. Its Helper is empty.
  enum class Life { ends_with_us, outlives_us, detached };

  Helper() = default;
  // It keeps only `descriptors`; its other standard streams lead nowhere. Empty if it cannot be started.
  static Helper start(const std::string& name, const std::vector<int>& descriptors,
                      const std::function<void()>& task, Life life = Life::ends_with_us);
  Helper(Helper&& other) noexcept : m_id(std::exchange(other.m_id, 0)), m_life(other.m_life) {}
  Helper& operator=(Helper&& other) noexcept;
  ~Helper();

  explicit operator bool() const { return m_id > 0; }

private:
  pid_t m_id = 0;
  Life m_life = Life::ends_with_us;
};

}  // namespace gpuready::os

#include "monitor/watch.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <limits>
#include <thread>

#include "monitor/live_view.h"
#include "os/terminal.h"
#include "os/variables.h"

namespace gpuready::monitor {
namespace {

// Ends the program if the driver stops answering. It counts its own sleeps and does not read a clock, so that
// a suspended process does not look hung.
class DriverWatchdog {
public:
  explicit DriverWatchdog(double interval) {
    std::thread([sleeps = m_sleeps, interval] {
      constexpr int k_sleep = 5;
      constexpr int k_timeout = 30;
      while (static_cast<double>(++*sleeps * k_sleep) <= interval + k_timeout + k_sleep) {
        std::this_thread::sleep_for(std::chrono::seconds(k_sleep));
      }
      os::print_to_stderr(
          tr("gpuready: the NVIDIA driver has not answered for {timeout} seconds; a GPU may be hung",
             k_timeout));
      _exit(2);
    }).detach();
  }
  DriverWatchdog(const DriverWatchdog&) = delete;
  ~DriverWatchdog() { pause(); }

  void pause() { *m_sleeps = std::numeric_limits<std::int32_t>::min(); }
  void restart() { *m_sleeps = 0; }

private:
  std::shared_ptr<std::atomic<std::int64_t>> m_sleeps = std::make_shared<std::atomic<std::int64_t>>(0);
};

class SampleFormatter {
public:
  explicit SampleFormatter(const WatchOptions& options) : m_options(options) {}

  std::string format(const GpuSample& sample) {
    ++m_samples;
    return m_options.csv ? csv_rows(sample) : frame(sample);
  }
  bool is_done() const { return m_samples == m_options.count; }

private:
  std::string csv_rows(const GpuSample& sample) const {
    if (m_samples == 1 && sample.front().is_unified) {
      os::print_to_stderr(
          tr("gpuready: this GPU shares the CPU's memory, so the memory columns are the whole machine's"));
    }
    std::string text = m_samples == 1 ? m_options.csv->header() : "";
    for (const GpuReading& reading : sample) {
      text += m_options.csv->row(reading);
    }
    return text;
  }

  // The view is redrawn in place and no mode of the terminal is changed, so there is nothing to restore.
  std::string frame(const GpuSample& sample) {
    constexpr double k_min_frame_seconds = 0.2;
    m_view.add(sample);
    winsize size{};
    if (os::variable("TERM") == "dumb" || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) {
      return join(m_view.draw(100, 1000), "\n") + "\n\n";
    }
    if (!is_done() && sample.front().time < m_last_frame_time + k_min_frame_seconds) {
      return "";
    }
    m_last_frame_time = sample.front().time;
    const Strings lines =
        m_view.draw(size.ws_col > 1 ? size.ws_col - 1 : 79, size.ws_row > 1 ? size.ws_row - 1 : 23);
    // The first frame scrolls what was on the screen out of the way.
    return std::string(m_samples == 1 ? size.ws_row : 0, '\n') + "\x1B[H" + join(lines, "\x1B[K\n") +
           "\x1B[K\n\x1B[J";
  }

  const WatchOptions& m_options;
  LiveView m_view;
  std::int64_t m_samples = 0;
  double m_last_frame_time = -1;
};

}  // namespace

Result<void> watch_gpus(const WatchOptions& options) {
  for (const int signal : {SIGINT, SIGTERM}) {
    // Each row and frame is one write, so there is nothing to finish.
    if (std::signal(signal, [](int) { _exit(0); }) == SIG_IGN) {
      std::signal(signal, SIG_IGN);
    }
  }
  DriverWatchdog watchdog(options.interval);
  SampleFormatter formatter(options);
  Result<void> printed;
  const Measures measures = options.csv ? options.csv->measures() : overview_measures();
  const auto sampled = sample_gpus(measures, options.interval, [&](const GpuSample& sample) {
    // A slow reader of our output is not a hung driver.
    watchdog.pause();
    printed = options.print(formatter.format(sample));
    watchdog.restart();
    return printed && !formatter.is_done();
  });
  return sampled ? printed : fail("{reason}; `gpuready check` says what to do", sampled.error().message);
}

}  // namespace gpuready::monitor

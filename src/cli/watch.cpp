#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <limits>
#include <thread>

#include "cli/flag_values.h"
#include "cli/output.h"
#include "monitor/csv_log.h"
#include "monitor/live_view.h"
#include "os/host.h"

namespace gpuready::cli {
namespace {

// Ends the program if the driver stops answering. It counts its own waits, so that being suspended is not
// taken for a hang.
class DriverWatchdog {
public:
  explicit DriverWatchdog(double interval) {
    std::thread([waits = m_waits, interval] {
      constexpr int k_wait = 5;
      constexpr int k_deadline = 30;
      while (static_cast<double>(++*waits * k_wait) <= interval + k_deadline + k_wait) {
        std::this_thread::sleep_for(std::chrono::seconds(k_wait));
      }
      os::print_progress(fmt::format(
          "gpuready: the NVIDIA driver has not answered for {} seconds; a GPU may be hung", k_deadline));
      _exit(2);
    }).detach();
  }
  DriverWatchdog(const DriverWatchdog&) = delete;
  ~DriverWatchdog() { pause(); }

  // While the reader of our output may keep us waiting.
  void pause() { *m_waits = std::numeric_limits<std::int32_t>::min(); }
  void restart() { *m_waits = 0; }

private:
  std::shared_ptr<std::atomic<std::int64_t>> m_waits = std::make_shared<std::atomic<std::int64_t>>(0);
};

class WatchCommand final : public Subcommand {
public:
  std::string name() const override { return "watch"; }
  std::string help() const override { return "Show the GPUs' use as it happens, or log it as CSV"; }

  std::vector<Flag> flags() override {
    return {{"--csv", "", "Print rows in the format of nvidia-smi --query-gpu", &m_csv},
            {"--query-gpu", "FIELDS", "The columns of --csv, by nvidia-smi's names", &m_fields,
             suggest_words(join(monitor::CsvLog::field_names(), ","))},
            {"--interval", "MS", "Milliseconds between samples (default 1000)", &m_interval},
            {"--count", "N", "Stop after so many samples (default: at Ctrl-C)", &m_count}};
  }

  Result<int> run(const catalog::Catalog& /*catalog*/) override {
    FlagValues values;
    const auto interval = values.whole("--interval", m_interval, 86'400'000);
    const auto count = values.whole("--count", m_count, 1'000'000'000);
    const auto log = monitor::CsvLog::with_fields(m_fields);
    if (const auto valid = values.result(); !valid) {
      return fail(valid.error());
    }
    if (!log) {
      return fail("--query-gpu: {}", log.error().message);
    }
    m_log = m_csv || m_fields ? std::optional(*log) : std::nullopt;
    m_redraws = !m_log && os::is_terminal(STDOUT_FILENO) && os::variable("TERM") != "dumb";
    for (const int signal : {SIGINT, SIGTERM}) {
      // Each row and frame is one write, so there is nothing to finish.
      if (std::signal(signal, [](int) { _exit(0); }) == SIG_IGN) {
        std::signal(signal, SIG_IGN);
      }
    }
    return follow(static_cast<double>(interval.value_or(1000)) / 1000, count);
  }

private:
  Result<int> follow(double interval, std::optional<std::int64_t> count) {
    DriverWatchdog watchdog(interval);
    Result<void> printed;
    const auto sampled = monitor::sample_gpus(
        m_log ? m_log->measures() : monitor::LiveView::measures(), interval,
        [&](const monitor::GpuSample& sample) {
          watchdog.pause();
          ++m_shown;
          printed = print_output(m_log ? rows_of(sample) : frame_of(sample, m_shown == count));
          watchdog.restart();
          return printed && m_shown != count;
        });
    if (!sampled) {
      return fail("{}; `gpuready check` says what to do", sampled.error().message);
    }
    return printed.map([] { return 0; });
  }

  std::string rows_of(const monitor::GpuSample& sample) const {
    if (m_shown == 1 && sample.front().unified) {
      os::print_progress(
          "gpuready: this GPU shares the CPU's memory, so the memory columns are the whole machine's");
    }
    std::string text = m_shown == 1 ? m_log->header() : "";
    for (const monitor::GpuReading& reading : sample) {
      text += m_log->row(reading);
    }
    return text;
  }

  // The view is redrawn in place and no mode of the terminal is changed, so there is nothing to restore.
  std::string frame_of(const monitor::GpuSample& sample, bool last) {
    constexpr double k_shortest_frame = 0.2;
    m_view.add(sample);
    winsize size{};
    if (!m_redraws || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) {
      return join(m_view.draw(100, 1000), "\n") + "\n\n";
    }
    if (!last && sample.front().time < m_drawn + k_shortest_frame) {
      return "";
    }
    m_drawn = sample.front().time;
    const Strings lines =
        m_view.draw(size.ws_col > 1 ? size.ws_col - 1 : 79, size.ws_row > 1 ? size.ws_row - 1 : 23);
    return (m_shown == 1 ? std::string(size.ws_row, '\n') : "") + "\x1B[H" + join(lines, "\x1B[K\n") +
           "\x1B[K\n\x1B[J";
  }

  bool m_csv = false;
  std::optional<std::string> m_fields;
  std::optional<std::string> m_interval;
  std::optional<std::string> m_count;

  std::optional<monitor::CsvLog> m_log;
  monitor::LiveView m_view;
  bool m_redraws = false;
  std::int64_t m_shown = 0;
  double m_drawn = -1;
};

}  // namespace

SubcommandPointer make_watch_command() {
  return std::make_unique<WatchCommand>();
}

}  // namespace gpuready::cli

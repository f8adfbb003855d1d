#include "monitor/watch.h"

#include "cli/flag_values.h"
#include "cli/output.h"

namespace gpuready::cli {
namespace {

class WatchCommand final : public Subcommand {
public:
  std::string name() const override { return "watch"; }
  std::string help() const override { return tr("Show the GPUs' use as it happens, or log it as CSV"); }

  std::vector<Flag> flags() override {
    return {{"--csv", "", tr("Print rows in the format of nvidia-smi --query-gpu"), &m_csv},
            {"--query-gpu", "FIELDS", tr("The columns of --csv, by nvidia-smi's names"), &m_fields,
             suggest_words(join(monitor::CsvLog::field_names(), ","))},
            {"--interval", "MS", tr("Milliseconds between samples (default 1000)"), &m_interval},
            {"--count", "N", tr("Stop after so many samples (default: at Ctrl-C)"), &m_count}};
  }

  Result<int> run(const catalog::Catalog& /*catalog*/) override {
    FlagValues values;
    const auto interval = values.whole("--interval", m_interval, 86'400'000);
    const auto count = values.whole("--count", m_count, 1'000'000'000);
    const auto log = monitor::CsvLog::with_fields(m_fields);
    TRY(values.result());
    if (!log) {
      return fail("--query-gpu: {reason}", log.error().message);
    }
    const monitor::WatchOptions options{.interval = static_cast<double>(interval.value_or(1000)) / 1000,
                                        .count = count,
                                        .csv = m_csv || m_fields ? std::optional(*log) : std::nullopt,
                                        .print = print_output};
    return monitor::watch_gpus(options).map([] { return 0; });
  }

private:
  bool m_csv = false;
  std::optional<std::string> m_fields;
  std::optional<std::string> m_interval;
  std::optional<std::string> m_count;
};

}  // namespace

SubcommandPointer make_watch_command() {
  return std::make_unique<WatchCommand>();
}

}  // namespace gpuready::cli

#include "cli/machine_flags.h"
#include "cli/output.h"
#include "selftest/selftest.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

// "90", "90s", "5m", "1h30m" or, as schedulers write it, "1:30:00".
std::optional<os::Seconds> parse_test_time(std::string_view text) {
  constexpr std::int64_t k_longest = std::int64_t{30} * 86400;
  const std::map<std::string, int> units{{"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  std::int64_t total = 0;
  while (!text.empty()) {
    const std::string_view digits = leading_digits(text);
    text.remove_prefix(digits.size());
    const std::string unit = lower(text.substr(0, text.find_first_of("0123456789")));
    text.remove_prefix(unit.size());
    const auto number = parse_integer(digits);
    const bool on_clock = unit == ":" && !text.empty();
    if (!number || *number > k_longest || total > k_longest || !(on_clock || units.contains(unit))) {
      return std::nullopt;
    }
    total = on_clock ? (total + *number) * 60 : total + *number * units.at(unit);
  }
  return total > 0 && total <= k_longest ? std::optional(os::Seconds(total)) : std::nullopt;
}

Result<std::set<selftest::TestStage>> parse_test_stages(const std::string& flag, const Strings& lists) {
  std::set<selftest::TestStage> stages;
  for (const std::string& list : lists) {
    for (const std::string_view word : split(list, ',')) {
      const std::string name = lower(trim(word));
      bool known = false;
      for (const selftest::TestStage stage : selftest::TestOptions().stages) {
        if (name == name_of(stage) || (name == "hardware" && stage != selftest::TestStage::python)) {
          stages.insert(stage);
          known = true;
        }
      }
      if (!known) {
        return fail("{flag} {value}: expected {stages}, or hardware for the first three", flag, word,
                    value_names(selftest::TestStage()));
      }
    }
  }
  return stages;
}

class TestCommand final : public Subcommand {
public:
  std::string name() const override { return "test"; }
  std::string help() const override {
    return tr("Prove that the GPUs, the links between them and your Python work, by running them");
  }

  std::vector<Flag> flags() override {
    const Suggester stages = suggest_words(std::string(value_names(selftest::TestStage())) + ", hardware");
    std::vector<Flag> flags{
        {"--only", "STAGES",
         tr("Run only these, with commas: gpus (each alone), peers (copies between two), nccl (all "
            "together), python, or hardware for the first three"),
         &m_only, stages},
        {"--skip", "STAGES", tr("Leave these out"), &m_skipped, stages},
        {"--burn", "TIME",
         tr("Keep every GPU under a verified full load for this long, such as 90s, 10m or 1h"), &m_burn},
        {"--no-cublas", "", tr("Multiply matrices with gpuready's own code, and not NVIDIA's library"),
         &m_no_cublas},
        {"--timeout", "TIME",
         tr("How long any one step may go without progress (default 20s to 5m, by its kind)"), &m_timeout},
        {"--logs", "DIR",
         tr("Keep NCCL's and Python's logs in DIR (default: only those of failures, in the cache)"),
         &m_logs}};
    const std::vector<Flag> cluster{
        {"--alone", "", tr("Test only this machine"), &m_alone},
        {"--rendezvous", "HOST[:PORT]",
         tr("Where the other processes find the first (default: from the launcher)"), &m_rendezvous},
        {"--join-timeout", "TIME", tr("How long to wait for a process that is absent or silent (default 2m)"),
         &m_join_timeout}};
    return join_flags(
        {flags, in_group(tr("Under srun, mpirun or torchrun, which test every machine of the job"), cluster),
         filtered(m_machine.environment_flags(), [](const Flag& flag) { return flag.name != "paths"; }),
         m_machine.probe_flags(), m_output.flags()});
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    TRY(m_output.validate(catalog));
    const selftest::TestOptions options = TRY(read_options());
    return selftest::run_tests(
        options, catalog, [&](report::Report report) { return m_output.print(std::move(report), catalog); });
  }

private:
  Result<void> read_stages(selftest::TestOptions& options) const {
    const auto only = TRY(parse_test_stages("--only", m_only));
    const auto skipped = TRY(parse_test_stages("--skip", m_skipped));
    std::erase_if(options.stages, [&](selftest::TestStage stage) {
      return skipped.contains(stage) || (!only.empty() && !only.contains(stage));
    });
    if (options.stages.empty()) {
      return fail("--skip leaves no stage to run");
    }
    if (m_burn && !options.stages.contains(selftest::TestStage::gpus)) {
      return fail("--burn is part of the gpus stage, which is left out");
    }
    return {};
  }

  Result<selftest::TestOptions> read_options() {
    const auto probe = TRY(m_machine.probe_request(*this));
    for (const auto& [flag, text] :
         {std::pair("--burn", m_burn), {"--timeout", m_timeout}, {"--join-timeout", m_join_timeout}}) {
      if (text && !parse_test_time(*text)) {
        return fail("{flag} {value}: expected a time such as 90s, 10m, 1h30m or 1:30:00", flag, *text);
      }
    }
    selftest::TestOptions options{.burn = parse_test_time(m_burn.value_or("")).value_or(os::Seconds()),
                                  .uses_cublas = !m_no_cublas,
                                  .timeout = parse_test_time(m_timeout.value_or("")),
                                  .log_folder = m_logs,
                                  .probe = probe,
                                  .alone = m_alone,
                                  .rendezvous = m_rendezvous,
                                  .join_timeout = parse_test_time(m_join_timeout.value_or(""))};
    TRY(read_stages(options));
    return options;
  }

  Strings m_only;
  Strings m_skipped;
  std::optional<std::string> m_burn;
  std::optional<std::string> m_timeout;
  std::optional<std::string> m_logs;
  std::optional<std::string> m_rendezvous;
  std::optional<std::string> m_join_timeout;
  bool m_no_cublas = false;
  bool m_alone = false;
  MachineFlags m_machine;
  Output m_output;
};

}  // namespace

SubcommandPointer make_test_command() {
  return std::make_unique<TestCommand>();
}

}  // namespace gpuready::cli

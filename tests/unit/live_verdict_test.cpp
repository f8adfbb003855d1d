// The verdicts on what only GPUs or many machines would show, from samples that are made up.
#include <random>

#include "formats/json_codec.h"
#include "monitor/live/history.h"
#include "monitor/live/slow_verdict.h"
#include "monitor/live/stall_verdict.h"
#include "monitor/stacks/line_table.h"
#include "support.h"

namespace gpuready {
namespace {

using monitor::RunState;
using monitor::Wait;

struct Moment {
  int line = 1;
  Wait wait = Wait::none;
  RunState state = RunState::running;
  int step = 0;
  monitor::Task task = monitor::Task::none;
};

// Ranks on NCCL. While a main thread runs, one of NCCL's threads spins beside it.
struct NcclJob {
  using Behaviour = std::function<Moment(std::size_t rank, int tick)>;

  void play(int seconds, const Behaviour& behaviour) {
    for (int i = 0; i < seconds * 10; ++i, ++tick) {
      monitor::JobSample sample{.time = (tick + 1) / 10.0};
      for (std::size_t rank = 0; rank < counters.size(); ++rank) {
        const Moment now = behaviour(rank, tick);
        const monitor::Frame frame{"train.py", now.line, "main", true};
        const monitor::Activity activity{.wait = now.wait,
                                         .task = now.task,
                                         .stack = {frame},
                                         .place = monitor::Place{frame},
                                         .fingerprint = static_cast<std::uint64_t>(now.step),
                                         .last_line = now.line,
                                         .batch_fingerprint = static_cast<std::uint64_t>(now.step)};
        const bool runs = now.state == RunState::running;
        counters[rank].own_cpu_seconds += runs ? 0.1 : 0;
        counters[rank].cpu_seconds += runs ? 0.2 : 0;
        const int number = static_cast<int>(rank);
        sample.ranks.push_back(
            {number,
             true,
             true,
             {100 + number, now.state, runs, std::make_shared<monitor::Activity>(activity)},
             {},
             tick % 10 == 0 ? std::optional(counters[rank]) : std::nullopt});
      }
      history.add(sample);
    }
  }

  monitor::JobState state() const {
    monitor::JobState job{{history.state("node")}};
    job.nodes[0].gpus = gpus;
    return job;
  }

  std::string verdict() const {
    const auto stall = monitor::judge_stall(state(), 45);
    const auto findings = stall ? std::vector{stall->finding} : monitor::judge_slowness(state(), 20);
    return join(mapped(findings,
                       [](const report::Finding& finding) {
                         return fmt::format("{} {}:{}", finding.id.text(), finding.ranks.at(0),
                                            finding.location.value_or(report::Location()).line);
                       }),
                ", ");
  }

  std::vector<monitor::Counters> counters{2};
  std::optional<monitor::GpuActivity> gpus;
  monitor::History history{0, 45};
  int tick = 0;
};

// Line 5 is `if loss > limit:`, which waits for the GPU without saying so.
Moment implicit_wait(std::size_t /*rank*/, int tick) {
  return {5, Wait::none, RunState::running, tick / 5};
}

TEST_CASE_FIXTURE(NcclJob, "a rank that spins at a line of its loop waits for the others") {
  play(10, implicit_wait);
  Moment culprit{9, Wait::collective};
  SUBCASE("for one that sleeps") {
    culprit = {9, Wait::sleep, RunState::sleeping};
  }
  SUBCASE("for one in a collective of its own") {}
  const auto hung = [&](std::size_t rank, int) { return rank == 1 ? culprit : Moment{5}; };
  play(40, hung);
  CHECK(verdict().empty());
  play(6, hung);
  CHECK(verdict() == "job-hung 1:9");
}

TEST_CASE_FIXTURE(NcclJob, "a long call at a new line is work, unless every GPU spins") {
  play(10, implicit_wait);
  play(50, [](std::size_t rank, int) { return rank == 1 ? Moment{9, Wait::collective} : Moment{30}; });
  CHECK(verdict() == "job-waiting 0:30");
  gpus = {.count = 2, .utilization = 100};
  CHECK(verdict() == "job-hung 1:9");
}

TEST_CASE_FIXTURE(NcclJob, "a rank that sleeps at each step is late, wherever the others wait") {
  play(40, [](std::size_t rank, int now) {
    return rank == 1 && now % 5 < 3 ? Moment{9, Wait::sleep, RunState::sleeping, now / 5}
                                    : implicit_wait(rank, now);
  });
  CHECK(verdict() == "rank-straggling 1:9");
}

TEST_CASE_FIXTURE(NcclJob, "one long pause is not slowness") {
  play(10, implicit_wait);
  SUBCASE("in which a rank polls a lock") {
    play(40, [](std::size_t rank, int now) {
      const RunState polling = now % 9 == 0 ? RunState::running : RunState::sleeping;
      return rank == 0 ? Moment{9, Wait::lock, polling} : Moment{30, Wait::none, RunState::running, now};
    });
  }
  SUBCASE("in which a rank uploads in parts") {
    play(40, [](std::size_t rank, int now) {
      return rank == 0 ? Moment{9, Wait::sleep, RunState::sleeping, now / 10} : Moment{7, Wait::collective};
    });
  }
  play(10, implicit_wait);
  CHECK(verdict().empty());
}

TEST_CASE_FIXTURE(NcclJob, "ranks that spin for a starved one do not make its GPU busy") {
  gpus = {.count = 1, .utilization = 100, .mean_utilization = 100};
  play(40, [](std::size_t rank, int now) {
    return rank == 1 && now % 5 < 4
               ? Moment{9, Wait::workers, RunState::sleeping, now / 5, monitor::Task::loading}
               : Moment{7, Wait::gpu, RunState::running, now / 5};
  });
  CHECK(verdict() == "input-starved 1:9");
}

TEST_CASE_FIXTURE(NcclJob, "the state of a long job stays small, and survives its journey as JSON") {
  play(900, [](std::size_t, int now) { return Moment{now, Wait::none, RunState::running, now}; });
  const std::string text = formats::json_line(state());
  CHECK(text.size() < 5000);
  CHECK(formats::json_line(formats::parse_json_as<monitor::JobState>(text).value()) == text);
  CHECK(history.time_spent().chart()->lines.at(0).points.size() <= 400);
}

TEST_CASE("any bytes are safe as a line table") {
  std::minstd_rand random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string table(random() % 64, '\0');
    std::generate(table.begin(), table.end(), [&] { return static_cast<char>(random() >> 8); });
    CHECK(monitor::line_of_instruction(table, 10 + round % 2, round % 3 == 0 ? INT32_MAX : 1,
                                       round % 300 - 1) >= 1);
  }
}

}  // namespace
}  // namespace gpuready

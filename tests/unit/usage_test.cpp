#include "monitor/memory_growth.h"
#include "support.h"

namespace gpuready {
namespace {

constexpr double k_one_gibibyte = 1 << 30;

struct MemoryCurve {
  // Moves evenly to `gibibytes` over `seconds`.
  MemoryCurve& ramp(double gibibytes, double seconds, double utilization = 0) {
    const int samples = static_cast<int>(seconds / 0.04);
    for (int sample = 1; sample <= samples; ++sample) {
      history.add(
          {time += 0.04, (level + (gibibytes - level) * sample / samples) * k_one_gibibyte, utilization});
    }
    level = gibibytes;
    return *this;
  }
  MemoryCurve& hold(double seconds, double utilization = 0) { return ramp(level, seconds, utilization); }
  MemoryCurve& stairs(int steps, double size, double pause) {
    for (int step = 0; step < steps; ++step) {
      ramp(level + size, 0.2).hold(pause);
    }
    return *this;
  }
  std::optional<monitor::MemoryGrowth> growth(monitor::MemoryOutcome end) const {
    return monitor::find_growth(history.points(), 80 * k_one_gibibyte, end);
  }

  monitor::UsageHistory history;
  double time = 0;
  double level = 0;
};

}  // namespace

TEST_CASE("copies of a model are counted, not the shards of each") {
  MemoryCurve curve;
  curve.ramp(0.5, 0.3).hold(9);
  for (int copy = 0; copy < 5; ++copy) {
    curve.stairs(3, 5, 0.5).hold(8);
  }
  const auto growth = curve.ramp(79.5, 0.2).hold(0.5).ramp(0, 0.1).growth(monitor::MemoryOutcome::ran_out);
  REQUIRE(growth);
  CHECK(growth->steps == 5);
  CHECK(growth->step_size == doctest::Approx(15 * k_one_gibibyte));
}

TEST_CASE("a first step that is held only briefly still counts") {
  const auto growth = MemoryCurve().stairs(1, 6, 0.2).stairs(5, 6, 2).growth(monitor::MemoryOutcome::ran_out);
  REQUIRE(growth);
  CHECK(growth->steps == 6);
}

TEST_CASE("stairs that go on to the end are reported even if memory sufficed") {
  CHECK(MemoryCurve().stairs(8, 2, 1).growth(monitor::MemoryOutcome::enough).value().steps == 8);
}

TEST_CASE("healthy memory histories are not growth") {
  CHECK_FALSE(MemoryCurve().stairs(8, 5, 1).hold(60).growth(monitor::MemoryOutcome::enough));
  CHECK_FALSE(MemoryCurve().stairs(8, 5, 1).hold(5, 90).growth(monitor::MemoryOutcome::enough));
  CHECK_FALSE(MemoryCurve().ramp(70, 3).hold(1).growth(monitor::MemoryOutcome::enough));
  MemoryCurve reloaded;
  for (int copy = 0; copy < 8; ++copy) {
    reloaded.stairs(1, 15, 1).ramp(0.5, 0.1).hold(1);
  }
  CHECK_FALSE(reloaded.growth(monitor::MemoryOutcome::enough));
}

TEST_CASE("one steep climb into out-of-memory is growth, and one large batch after hours is not") {
  CHECK(MemoryCurve().hold(20).ramp(79, 2).hold(0.4).growth(monitor::MemoryOutcome::ran_out).value().steps ==
        0);
  CHECK_FALSE(MemoryCurve().ramp(60, 5).hold(600, 95).ramp(79, 0.2).growth(monitor::MemoryOutcome::ran_out));
}

TEST_CASE("a history of days stays small and keeps its peak") {
  monitor::UsageHistory history;
  for (int second = 0; second < 300000; ++second) {
    history.add({static_cast<double>(second), second == 12345 ? 9.0 : 1.0});
  }
  CHECK(history.points().size() <= 4096);
  CHECK(history.downsampled(48).size() <= 48);
  CHECK(any(history.downsampled(48), [](const monitor::UsagePoint& point) { return point.memory == 9; }));
}

}  // namespace gpuready

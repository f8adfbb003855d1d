// Copies between two GPUs. One pair runs at a time, so that each has the links to itself.
#include "selftest/experiments/pairs.h"

#include <deque>

#include "formats/json_codec.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

struct PairEnd {
  PairEnd(const CudaDriver& driver, const Device& gpu, const PairConfig& config)
      : device(gpu), context(driver, gpu, config.code), buffer(context, config.bytes) {}

  const Device& device;
  CudaContext context;
  DeviceBuffer buffer;
};

// Each GPU fills and verifies only its own memory, so the verification does not use the link under test.
std::optional<std::string> verified(const PairEnd& from, const PairEnd& to, Word seed,
                                    const std::function<void()>& copy) {
  const Pattern pattern{seed};
  from.context.fill(from.buffer, pattern);
  to.context.fill(to.buffer, pattern.inverse());
  from.context.finish();
  to.context.finish();
  copy();
  from.context.finish();
  to.context.check(to.buffer, pattern);
  return to.context.take_error();
}

Reading measure_copy(const PairEnd& from, const PairEnd& to, const PeerCopy& kind) {
  const std::size_t bytes = from.buffer.bytes();
  const auto seed = static_cast<Word>(from.device.ordinal << 16 | to.device.ordinal << 8);
  const auto copy_by_kernel = [&](const CudaContext& context) {
    context.launch_elementwise("copy_quads", to.buffer.quads(), to.buffer.address(), from.buffer.address(),
                               to.buffer.quads());
  };
  const auto copy = [&] {
    if (kind.method == CopyMethod::kernel) {
      return copy_by_kernel(from.context);
    }
    from.context.call(cu::k_queue_peer_copy, to.buffer.address(), to.context.handle(), from.buffer.address(),
                      from.context.handle(), bytes, nvidia::Handle());
  };
  Reading reading{.name = kind.name(), .unit = "GB/s", .detail = kind.route()};
  // Verify a single copy too, because a repeat can supply the data that an earlier copy dropped.
  const auto once = verified(from, to, seed + 2, copy);
  const auto repeated = verified(
      from, to, seed, [&] { reading.value = gigabytes_per_second(bytes, from.context.median_time(copy)); });
  reading.wrong = once ? once : repeated;
  if (kind.method == CopyMethod::kernel && !reading.wrong) {
    // Test reads too: their data returns in PCIe completions, which have their own ACS redirect bit.
    if (const auto wrong = verified(from, to, seed + 1, [&] { copy_by_kernel(to.context); })) {
      reading.wrong = tr("when {gpu} reads: {error}", to.device.label(), *wrong);
    }
  }
  return reading;
}

PeerLink link_between(const CudaDriver& driver, int one, int other) {
  if (driver.get<int>(cu::k_can_access_peer, one, other) == 0 ||
      driver.get<int>(cu::k_can_access_peer, other, one) == 0) {
    return PeerLink::host;
  }
  // CUDA does not name the link. Native atomic operations usually mean NVLink.
  const int atomics = driver.get<int>(cu::k_p2p_attribute, cu::P2pAttribute::native_atomics, one, other);
  return atomics != 0 ? PeerLink::nvlink : PeerLink::pcie;
}

void test_pair(const std::string& step, const PairEnd& one, const PairEnd& other,
               const StepReporter& reporter) {
  const PeerLink link = link_between(one.context.driver(), one.context.device(), other.context.device());
  const bool direct = link != PeerLink::host;
  reporter.note(step, formats::json_line(link));
  if (direct) {
    reporter.set_activity(tr("turning direct access on"));
    one.context.call(cu::k_enable_peer, other.context.handle(), 0U);
    other.context.call(cu::k_enable_peer, one.context.handle(), 0U);
  }
  for (const PeerCopy& copy : copies_between(one.device, other.device, link)) {
    reporter.set_activity(copy.describe());
    reporter.record(&copy.from == &one.device ? measure_copy(one, other, copy)
                                              : measure_copy(other, one, copy));
  }
  if (direct) {
    // Over PCIe a GPU can have only eight peers at once.
    one.context.call(cu::k_disable_peer, other.context.handle());
    other.context.call(cu::k_disable_peer, one.context.handle());
  }
}

}  // namespace

std::vector<std::pair<std::size_t, std::size_t>> pairs_of(std::size_t count) {
  // Neighbours come first, so that one bad GPU does not use up all restarts before other pairs have run.
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  for (std::size_t distance = 1; distance < count; ++distance) {
    for (std::size_t one = 0; one + distance < count; ++one) {
      pairs.emplace_back(one, one + distance);
    }
  }
  return pairs;
}

std::vector<PeerCopy> copies_between(const Device& one, const Device& other, PeerLink link) {
  using enum CopyMethod;
  if (link == PeerLink::host) {
    return {{one, other, engine}, {other, one, engine}};
  }
  return {{one, other, engine}, {one, other, kernel}, {other, one, engine}, {other, one, kernel}};
}

std::string PeerCopy::describe() const {
  return method == CopyMethod::kernel ? tr("{from} to {to} by kernel", from.label(), to.label())
                                      : tr("{from} to {to} by copy engine", from.label(), to.label());
}

Experiment pair_experiment(const PairConfig& config, os::Seconds timeout) {
  const auto pairs = pairs_of(config.devices.size());
  const Strings names =
      mapped(pairs, [](const auto& pair) { return fmt::format("{}-{}", pair.first, pair.second); });
  const auto work = [=](const Strings& wanted, const StepReporter& reporter) {
    std::optional<CudaDriver> driver;
    std::deque<PairEnd> ends;
    reporter.step(k_start_step, [&] {
      reporter.loading("libcuda.so.1");
      driver.emplace();
      for (const Device& device : config.devices) {
        reporter.set_activity(tr("opening {gpu}", device.label()));
        ends.emplace_back(*driver, device, config);
      }
    });
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (has(wanted, names[i])) {
        reporter.step(names[i],
                      [&] { test_pair(names[i], ends[pairs[i].first], ends[pairs[i].second], reporter); });
      }
    }
  };
  // Enough restarts to get past all seven pairs of one bad GPU among eight.
  return {names, work, timeout, 7};
}

}  // namespace gpuready::selftest

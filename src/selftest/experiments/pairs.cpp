// Copies between two GPUs. One pair runs at a time, so that each has the links to itself.
#include "selftest/experiments/pairs.h"

#include <deque>

#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

struct PairEnd {
  PairEnd(const Driver& driver, const Device& given, const PairOrders& orders)
      : device(given), context(driver, given, orders.code), buffer(context, orders.bytes) {}

  const Device& device;
  Context context;
  Buffer buffer;
};

std::string pair_name(const Device& one, const Device& other) {
  return fmt::format("{} and {}", one.label(), other.label());
}

// Each GPU fills and verifies only its own memory, so a broken path cannot vouch for itself.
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
  return describe(to.context.take_mismatches());
}

void copy_one_way(const PairEnd& from, const PairEnd& to, bool direct, const Reporter& reporter) {
  const std::string route = route_name(from.device, to.device);
  const std::size_t bytes = from.buffer.bytes();
  const auto seed = static_cast<Word>(from.device.ordinal << 16 | to.device.ordinal << 8);
  const auto measure = [&](const std::string& name, const std::function<void()>& copy) {
    Reading reading{name, 0, "GB/s", route};
    // Once by itself, since among repeats one copy can make up for what another dropped.
    const auto once = verified(from, to, seed + 2, copy);
    const auto repeated = verified(
        from, to, seed, [&] { reading.value = gigabytes_a_second(bytes, from.context.steady_time(copy)); });
    reading.wrong = once ? once : repeated;
    return reading;
  };
  reporter.doing(fmt::format("copying from {} by copy engine", route));
  reporter.record(measure("peer-copy-engine", [&] {
    from.context.call(nvidia::cu::k_queue_peer_copy, to.buffer.address(), to.context.handle(),
                      from.buffer.address(), from.context.handle(), bytes, nvidia::Handle());
  }));
  if (!direct) {
    return;
  }
  const auto copy_by = [&](const Context& context) {
    context.sweep("copy_quads", to.buffer.quads(), to.buffer.address(), from.buffer.address(),
                  to.buffer.quads());
  };
  reporter.doing(fmt::format("copying from {} by kernel", route));
  Reading reading = measure("peer-copy-kernel", [&] { copy_by(from.context); });
  // A read comes back as a completion, which ACS redirects by a bit of its own.
  if (const auto wrong = verified(from, to, seed + 1, [&] { copy_by(to.context); });
      wrong && !reading.wrong) {
    reading.wrong = fmt::format("when {} reads: {}", to.device.label(), *wrong);
  }
  reporter.record(reading);
}

void test_pair(const PairEnd& one, const PairEnd& other, const Reporter& reporter) {
  const Driver& driver = one.context.driver();
  const int near = one.context.device();
  const int far = other.context.device();
  const bool direct = driver.get<int>(nvidia::cu::k_can_reach_peer, near, far) != 0 &&
                      driver.get<int>(nvidia::cu::k_can_reach_peer, far, near) != 0;
  // Only NVLink carries atomic operations.
  const bool linked = direct && driver.get<int>(nvidia::cu::k_pair_attribute,
                                                nvidia::cu::PairAttribute::native_atomics, near, far) != 0;
  reporter.note(pair_name(one.device, other.device), linked ? "nvlink" : direct ? "pcie" : "host");
  if (direct) {
    reporter.doing("turning direct access on");
    one.context.call(nvidia::cu::k_enable_peer, other.context.handle(), 0U);
    other.context.call(nvidia::cu::k_enable_peer, one.context.handle(), 0U);
  }
  copy_one_way(one, other, direct, reporter);
  copy_one_way(other, one, direct, reporter);
  if (direct) {
    // Over PCIe a GPU can have only eight peers at once.
    one.context.call(nvidia::cu::k_disable_peer, other.context.handle());
    other.context.call(nvidia::cu::k_disable_peer, one.context.handle());
  }
}

}  // namespace

std::vector<std::pair<std::size_t, std::size_t>> pairs_of(std::size_t count) {
  // Neighbours first: if one GPU spoils all its pairs, the others are not kept waiting.
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  for (std::size_t distance = 1; distance < count; ++distance) {
    for (std::size_t one = 0; one + distance < count; ++one) {
      pairs.emplace_back(one, one + distance);
    }
  }
  return pairs;
}

std::string route_name(const Device& from, const Device& to) {
  return fmt::format("{} to {}", from.label(), to.label());
}

Experiment pair_experiment(const PairOrders& orders, os::Seconds patience) {
  const auto pairs = pairs_of(orders.devices.size());
  const Strings names = mapped(pairs, [&](const auto& pair) {
    return pair_name(orders.devices[pair.first], orders.devices[pair.second]);
  });
  const auto work = [=](const Strings& wanted, const Reporter& reporter) {
    std::optional<Driver> driver;
    std::deque<PairEnd> ends;
    reporter.step(k_start, [&] {
      reporter.loading("the driver");
      driver.emplace();
      for (const Device& device : orders.devices) {
        reporter.doing("opening " + device.label());
        ends.emplace_back(*driver, device, orders);
      }
    });
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (has(wanted, names[i])) {
        reporter.step(names[i], [&] { test_pair(ends[pairs[i].first], ends[pairs[i].second], reporter); });
      }
    }
  };
  // Enough to get past all seven pairs of one bad GPU among eight.
  return {names, work, patience, 7};
}

}  // namespace gpuready::selftest

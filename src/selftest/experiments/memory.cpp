// Experiments on one GPU's memory and its link to the host.
#include <span>
#include <thread>

#include "selftest/experiments/one_gpu.h"
#include "util/message.h"

namespace gpuready::selftest {
namespace {

// Page-locked memory, which the copy engines reach directly.
class HostBuffer {
public:
  HostBuffer(const Context& context, std::size_t bytes) : m_context(context), m_bytes(bytes) {
    try {
      context.call(nvidia::cu::k_allocate_on_host, &m_start, bytes, 0U);
    } catch (const Failure& failure) {
      // Without its code, which would blame the GPU's memory.
      throw Failure(
          fmt::format("{} of main memory could not be locked: {}", format_bytes(bytes), failure.what()));
    }
  }
  HostBuffer(const HostBuffer&) = delete;
  ~HostBuffer() {
    if (std::uncaught_exceptions() == 0) {
      m_context.driver().library().call(nvidia::cu::k_free_on_host, m_start);
    }
  }

  void* start() const { return m_start; }
  std::span<Word> words() const { return {static_cast<Word*>(m_start), m_bytes / sizeof(Word)}; }

private:
  const Context& m_context;
  std::size_t m_bytes;
  void* m_start = nullptr;
};

kernels::Mismatches check_on_host(std::span<const Word> words, Word seed) {
  kernels::Mismatches found;
  for (Count i = 0; i < words.size(); ++i) {
    if (const Word differing = words[i] ^ kernels::pattern_word(i, seed); differing != 0) {
      found = {found.count + 1, std::min(found.first, i), found.bits | differing};
    }
  }
  return found;
}

// The GPU ahead may be hung beyond killing, so the wait has an end.
void await_turn(const GpuBench& bench) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!bench.orders.host_link->try_enter() && std::chrono::steady_clock::now() < limit) {
    bench.reporter.doing("waiting for another GPU's copies");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

void add_vectors(const GpuBench& bench) {
  const Context& context = bench.context;
  const std::size_t bytes = bench.share_of_allowance(bench.orders.sizes.vector, 3);
  const Count count = bytes / sizeof(float);
  const auto term = [](Count i, Word seed) {
    return static_cast<float>(kernels::pattern_word(i, seed) >> 12) / 64;
  };
  std::vector<float> numbers(count);
  const auto make_terms = [&](Word seed) {
    Buffer buffer(context, bytes);
    for (Count i = 0; i < count; ++i) {
      numbers[i] = term(i, seed);
    }
    context.upload(buffer.address(), numbers.data(), bytes);
    return buffer;
  };
  const Buffer left = make_terms(1);
  const Buffer right = make_terms(2);
  const Buffer sum = make_terms(3);
  context.sweep("add_vectors", count, left.address(), right.address(), sum.address(), count);
  context.download(numbers.data(), sum.address(), bytes);
  Reading reading{"vector-add", 0, "wrong sums", fmt::format("{} sums", count)};
  for (Count i = 0; i < count; ++i) {
    if (numbers[i] != term(i, 1) + term(i, 2) && reading.value++ == 0) {
      reading.wrong = fmt::format("{} + {} came back as {}", term(i, 1), term(i, 2), numbers[i]);
    }
  }
  bench.reporter.record(reading);
}

void find_planted_word(const GpuBench& bench) {
  constexpr Word k_planted_bit = 1U << 13;
  const Context& context = bench.context;
  const std::size_t bytes = bench.share_of_allowance(bench.orders.sizes.vector, 2);
  const Buffer spoilt(context, bytes);
  const Buffer sound(context, bytes);
  const Pattern pattern{4};
  context.fill(spoilt, pattern);
  context.fill(sound, pattern);
  // The very last word, which a grid that falls short would miss.
  const Count place = bytes / sizeof(Word) - 1;
  const Word planted = kernels::pattern_word(place, pattern.seed) ^ k_planted_bit;
  context.upload(spoilt.address() + place * sizeof(Word), &planted, sizeof(planted));
  Reading reading{"planted-word", 0, "kernels that found it"};
  const auto expect_planted = [&] {
    const kernels::Mismatches found = context.take_mismatches();
    if (found.count == 1 && found.first == place && found.bits == k_planted_bit) {
      ++reading.value;
    } else {
      reading.wrong = fmt::format("one wrong bit was planted at byte {:#x}, and the GPU found {}",
                                  place * sizeof(Word), describe(found).value_or("none"));
    }
  };
  context.check(spoilt, pattern);
  expect_planted();
  context.compare(spoilt, sound);
  expect_planted();
  bench.reporter.record(reading);
}

PatternField::PatternField(const GpuBench& bench) : m_context(bench.context) {
  const std::size_t wanted = bench.allowance();
  while (m_bytes < wanted) {
    const auto bytes = std::min<std::size_t>(wanted - m_bytes, bench.orders.sizes.pattern_chunk * k_mebibyte);
    try {
      m_bytes += m_chunks.emplace_back(m_context, bytes).bytes();
    } catch (const Failure& failure) {
      // Another process may have come since. The reading says how much was covered.
      if (failure.cuda_status != nvidia::cu::k_out_of_memory || m_chunks.empty()) {
        throw;
      }
      return;
    }
  }
}

void PatternField::fill(Pattern pattern) const {
  for (const Buffer& chunk : m_chunks) {
    m_context.fill(chunk, pattern);
    pattern.start += chunk.quads();
  }
}

void PatternField::check(Pattern pattern) const {
  for (const Buffer& chunk : m_chunks) {
    m_context.check(chunk, pattern);
    pattern.start += chunk.quads();
  }
}

void test_memory(const GpuBench& bench) {
  const PatternField field(bench);
  Reading reading{"memory-pattern", 0, "GB/s", "over " + format_bytes(field.bytes())};
  // Every bit holds both values. All is written before any is read, so that no cache can answer for memory.
  const auto passes = [&] {
    for (const Pattern& pattern : {Pattern{5}, Pattern{5}.inverse()}) {
      field.fill(pattern);
      field.check(pattern);
    }
  };
  reading.value =
      gigabytes_a_second(4 * field.bytes(), bench.context.time(passes, bench.sense_into(reading)));
  reading.wrong = describe(bench.context.take_mismatches());
  bench.reporter.record(reading);
}

void copy_on_device(const GpuBench& bench) {
  const Context& context = bench.context;
  const std::size_t bytes = bench.share_of_allowance(bench.orders.sizes.device_copy, 2);
  const Buffer from(context, bytes);
  const Buffer to(context, bytes);
  const Pattern pattern{6};
  context.fill(from, pattern);
  context.fill(to, pattern.inverse());
  Reading reading{"device-copy", 0, "GB/s", "read and written"};
  const auto copy = [&] {
    context.call(nvidia::cu::k_queue_copy, to.address(), from.address(), bytes, nvidia::Handle());
  };
  reading.value = gigabytes_a_second(2 * bytes, context.steady_time(copy, bench.sense_into(reading)));
  context.check(to, pattern);
  reading.wrong = describe(context.take_mismatches());
  bench.reporter.record(reading);
}

void copy_with_host(const GpuBench& bench) {
  const Context& context = bench.context;
  const std::size_t bytes = bench.share_of_allowance(bench.orders.sizes.host_copy, 1);
  const Buffer device(context, bytes);
  const HostBuffer host(context, bytes);
  const Pattern pattern{7};
  context.fill(device, pattern);
  Reading back{"device-to-host", 0, "GB/s"};
  Reading out{"host-to-device", 0, "GB/s"};
  const auto copy_back = [&] {
    context.call(nvidia::cu::k_queue_download, host.start(), device.address(), bytes, nvidia::Handle());
  };
  const auto copy_out = [&] {
    context.call(nvidia::cu::k_queue_upload, device.address(), host.start(), bytes, nvidia::Handle());
  };

  await_turn(bench);
  bench.reporter.doing("copying to the host");
  back.value = gigabytes_a_second(bytes, context.steady_time(copy_back, bench.sense_into(back)));
  bench.reporter.doing("copying from the host");
  context.fill(device, pattern.inverse());
  out.value = gigabytes_a_second(bytes, context.steady_time(copy_out, bench.sense_into(out)));
  bench.orders.host_link->leave();

  back.wrong = describe(check_on_host(host.words(), pattern.seed));
  context.check(device, pattern);
  out.wrong = describe(context.take_mismatches());
  bench.reporter.record(out);
  bench.reporter.record(back);
}

}  // namespace gpuready::selftest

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
  HostBuffer(const CudaContext& context, std::size_t bytes) : m_context(context), m_bytes(bytes) {
    try {
      context.call(cu::k_allocate_on_host, &m_start, bytes, 0U);
    } catch (const WorkerError& failure) {
      // Drop the CUDA status: "out of memory" would be reported as a lack of GPU memory.
      throw WorkerError(
          tr("{size} of main memory could not be locked: {reason}", format_bytes(bytes), failure.what()));
    }
  }
  HostBuffer(const HostBuffer&) = delete;
  ~HostBuffer() {
    if (std::uncaught_exceptions() == 0) {
      m_context.driver().library().call(cu::k_free_on_host, m_start);
    }
  }

  void* start() const { return m_start; }
  std::span<Word> words() const { return {static_cast<Word*>(m_start), m_bytes / sizeof(Word)}; }

private:
  const CudaContext& m_context;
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

// The wait has a limit, because the worker that holds the lock may be stuck inside the driver.
void wait_for_host_link(const GpuSession& session) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!session.config.host_link->try_lock() && std::chrono::steady_clock::now() < limit) {
    session.reporter.set_activity(tr("waiting for another GPU's copies"));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

void add_vectors(const GpuSession& session) {
  const CudaContext& context = session.context;
  const std::size_t bytes = session.buffer_size(session.config.sizes.vector, 3);
  const Count count = bytes / sizeof(float);
  const auto term = [](Count i, Word seed) {
    return static_cast<float>(kernels::pattern_word(i, seed) >> 12) / 64;
  };
  std::vector<float> numbers(count);
  const auto make_terms = [&](Word seed) {
    DeviceBuffer buffer(context, bytes);
    for (Count i = 0; i < count; ++i) {
      numbers[i] = term(i, seed);
    }
    context.call(cu::k_upload, buffer.address(), numbers.data(), bytes);
    return buffer;
  };
  const DeviceBuffer left = make_terms(1);
  const DeviceBuffer right = make_terms(2);
  const DeviceBuffer sum = make_terms(3);
  context.launch_elementwise("add_vectors", count, left.address(), right.address(), sum.address(), count);
  context.call(cu::k_download, numbers.data(), sum.address(), bytes);
  // untranslated: a unit in the JSON report
  Reading reading{"vector-add", ReadingKind::check, "wrong sums"};
  reading.detail = tr_plural("{count} sum", "{count} sums", count);
  for (Count i = 0; i < count; ++i) {
    if (numbers[i] != term(i, 1) + term(i, 2) && reading.value++ == 0) {
      reading.wrong = tr("{left} + {right} came back as {sum}", term(i, 1), term(i, 2), numbers[i]);
    }
  }
  session.reporter.record(reading);
}

void find_planted_word(const GpuSession& session) {
  constexpr Word k_planted_bit = 1U << 13;
  const CudaContext& context = session.context;
  const std::size_t bytes = session.buffer_size(session.config.sizes.vector, 2);
  const DeviceBuffer corrupted(context, bytes);
  const DeviceBuffer intact(context, bytes);
  const Pattern pattern{4};
  context.fill(corrupted, pattern);
  context.fill(intact, pattern);
  // Corrupt the last word, which a grid that is too small would miss.
  const Count place = bytes / sizeof(Word) - 1;
  const Word planted = kernels::pattern_word(place, pattern.seed) ^ k_planted_bit;
  context.call(cu::k_upload, corrupted.address() + place * sizeof(Word), &planted, sizeof(planted));
  // untranslated: a unit in the JSON report
  Reading reading{"planted-word", ReadingKind::check, "kernels that found it"};
  const std::string no_mismatch = tr("no wrong word");
  const auto expect_planted = [&] {
    const kernels::Mismatches found = context.take_mismatches();
    if (found.count == 1 && found.first == place && found.bits == k_planted_bit) {
      ++reading.value;
    } else {
      reading.wrong = tr("one wrong bit was planted at byte {offset:#x}, but the GPU reported: {result}",
                         place * sizeof(Word), describe_mismatches(found).value_or(no_mismatch));
    }
  };
  context.check(corrupted, pattern);
  expect_planted();
  context.compare(corrupted, intact);
  expect_planted();
  session.reporter.record(reading);
}

PatternMemory::PatternMemory(const GpuSession& session) : m_context(session.context) {
  const std::size_t wanted = session.memory_budget();
  while (m_bytes < wanted) {
    const auto bytes =
        std::min<std::size_t>(wanted - m_bytes, session.config.sizes.pattern_chunk * k_mebibyte);
    try {
      m_bytes += m_chunks.emplace_back(m_context, bytes).bytes();
    } catch (const WorkerError& failure) {
      // Another process may have allocated memory meanwhile. The reading says how much was tested.
      if (failure.cuda_status != cu::k_out_of_memory || m_chunks.empty()) {
        throw;
      }
      return;
    }
  }
}

void PatternMemory::fill(Pattern pattern) const {
  for (const DeviceBuffer& chunk : m_chunks) {
    m_context.fill(chunk, pattern);
    pattern.start += chunk.quads();
  }
}

void PatternMemory::check(Pattern pattern) const {
  for (const DeviceBuffer& chunk : m_chunks) {
    m_context.check(chunk, pattern);
    pattern.start += chunk.quads();
  }
}

void test_memory(const GpuSession& session) {
  const PatternMemory memory(session);
  Reading reading{"memory-pattern", ReadingKind::memory_speed, "GB/s",
                  tr("over {size}", format_bytes(memory.bytes()))};
  // Every bit is tested with 0 and 1. Everything is written before it is read, so that reads miss the cache.
  const auto passes = [&] {
    for (const Pattern& pattern : {Pattern{5}, Pattern{5}.inverse()}) {
      memory.fill(pattern);
      memory.check(pattern);
    }
  };
  reading.value = gigabytes_per_second(4 * memory.bytes(),
                                       session.context.time(passes, session.sensor_recorder(reading)));
  reading.wrong = session.context.take_error();
  session.reporter.record(reading);
}

void copy_on_device(const GpuSession& session) {
  const CudaContext& context = session.context;
  const std::size_t bytes = session.buffer_size(session.config.sizes.device_copy, 2);
  const DeviceBuffer from(context, bytes);
  const DeviceBuffer to(context, bytes);
  const Pattern pattern{6};
  context.fill(from, pattern);
  context.fill(to, pattern.inverse());
  Reading reading{"device-copy", ReadingKind::memory_speed, "GB/s", tr("read and written")};
  const auto copy = [&] {
    context.call(cu::k_queue_copy, to.address(), from.address(), bytes, nvidia::Handle());
  };
  reading.value =
      gigabytes_per_second(2 * bytes, context.median_time(copy, session.sensor_recorder(reading)));
  context.check(to, pattern);
  reading.wrong = context.take_error();
  session.reporter.record(reading);
}

void copy_with_host(const GpuSession& session) {
  const CudaContext& context = session.context;
  const std::size_t bytes = session.buffer_size(session.config.sizes.host_copy, 1);
  const DeviceBuffer device(context, bytes);
  const HostBuffer host(context, bytes);
  const Pattern pattern{7};
  context.fill(device, pattern);
  Reading back{"device-to-host", ReadingKind::host_speed, "GB/s"};
  Reading out{"host-to-device", ReadingKind::host_speed, "GB/s"};
  const auto copy_back = [&] {
    context.call(cu::k_queue_download, host.start(), device.address(), bytes, nvidia::Handle());
  };
  const auto copy_out = [&] {
    context.call(cu::k_queue_upload, device.address(), host.start(), bytes, nvidia::Handle());
  };

  wait_for_host_link(session);
  session.reporter.set_activity(tr("copying to the host"));
  back.value = gigabytes_per_second(bytes, context.median_time(copy_back, session.sensor_recorder(back)));
  session.reporter.set_activity(tr("copying from the host"));
  context.fill(device, pattern.inverse());
  out.value = gigabytes_per_second(bytes, context.median_time(copy_out, session.sensor_recorder(out)));
  session.config.host_link->unlock();

  back.wrong = describe_mismatches(check_on_host(host.words(), pattern.seed));
  context.check(device, pattern);
  out.wrong = context.take_error();
  session.reporter.record(out);
  session.reporter.record(back);
}

}  // namespace gpuready::selftest

#include "selftest/experiments/all_reduce.h"

#include <sodium.h>

#include "nvidia/api/nccl.h"
#include "util/message.h"

namespace gpuready::selftest {
namespace {

class NcclRank {
public:
  NcclRank(const nvidia::DynamicLibrary& library, const NcclRankConfig& config, const StepReporter& reporter)
      : m_library(library),
        m_config(config),
        m_reporter(reporter),
        m_context(m_driver, config.device, config.code) {
    nvidia::nccl::Id id{};
    if (config.rank == 0) {
      call(nvidia::nccl::k_unique_id, &id);
      std::array<char, 2 * sizeof(id) + 1> hex{};
      reporter.note("id", sodium_bin2hex(hex.data(), hex.size(), id.bytes.data(), id.bytes.size()));
    } else if (sodium_hex2bin(id.bytes.data(), id.bytes.size(), config.id.data(), config.id.size(), nullptr,
                              nullptr, nullptr) != 0) {
      throw WorkerError(tr("the NCCL id from rank 0 is invalid"));
    }
    reporter.set_activity(tr("joining the other ranks"));
    call(nvidia::nccl::k_init_rank, &m_communicator, config.size, id, config.rank);
  }

  void measure() const {
    // NCCL picks other protocols for small messages. Every rank must make the same calls.
    constexpr std::size_t k_small = 4096;
    constexpr int k_repeats = 4;
    Reading reading{.name = "all-reduce", .unit = "GB/s"};
    for (const std::size_t bytes : {k_small, m_config.bytes}) {
      m_reporter.set_activity(tr("summing {size}", format_bytes(bytes)));
      const DeviceBuffer own(m_context, bytes);
      const DeviceBuffer sum(m_context, bytes);
      fill(own, 1, offset_of(m_config.rank));
      // The first call also makes the connections.
      sum_into(sum, own);
      m_context.finish();
      m_reporter.set_activity(tr("summing {size}", format_bytes(bytes)));
      m_context.fill(sum, {11});
      sum_into(sum, own);
      const double seconds = m_context.time([&] {
        for (int i = 0; i < k_repeats; ++i) {
          sum_into(sum, own);
        }
      });
      // Bus bandwidth, as nccl-tests defines it: what each link carries. One rank only copies.
      const double factor = m_config.size == 1 ? 1 : 2.0 * (m_config.size - 1) / m_config.size;
      reading.value = factor * gigabytes_per_second(bytes, seconds / k_repeats);
      if (!reading.wrong) {
        reading.wrong = verify(sum, own);
      }
    }
    m_reporter.record(reading);
    // A rank that exits without closing could drop data that other ranks still wait for.
    if (m_config.size > 1) {
      m_reporter.set_activity(tr("closing the communicator"));
      call(nvidia::nccl::k_destroy, m_communicator);
    }
  }

private:
  // Never 0, so that a missing rank changes the sum, and small enough for 30,000 ranks to add exactly.
  static Word offset_of(int rank) { return rank % 251 + 1; }

  template <typename Signature, typename... Arguments>
  void call(const nvidia::Function<Signature>& function, Arguments... arguments) const {
    if (const int status = m_library.call(function, arguments...); status != 0) {
      throw WorkerError(
          tr("{function} failed: {reason}", function.name,
             split_once(m_library.status_text(nvidia::nccl::k_error_text, status), " (").first));
    }
  }

  void fill(const DeviceBuffer& buffer, Word scale, Word offset) const {
    const Count count = buffer.bytes() / sizeof(float);
    m_context.launch_elementwise("fill_numbers", count, buffer.address(), count, scale, offset);
  }

  void sum_into(const DeviceBuffer& sum, const DeviceBuffer& own) const {
    call(nvidia::nccl::k_all_reduce, own.address(), sum.address(), own.bytes() / sizeof(float),
         nvidia::nccl::Type::fp32, nvidia::nccl::Operation::sum, m_communicator, nvidia::Handle());
  }

  std::optional<std::string> verify(const DeviceBuffer& sum, const DeviceBuffer& scratch) const {
    Word offsets = 0;
    for (int rank = 0; rank < m_config.size; ++rank) {
      offsets += offset_of(rank);
    }
    fill(scratch, m_config.size, offsets);
    m_context.compare(sum, scratch);
    return m_context.take_error();
  }

  const nvidia::DynamicLibrary& m_library;
  const NcclRankConfig& m_config;
  const StepReporter& m_reporter;
  CudaDriver m_driver;
  CudaContext m_context;
  nvidia::Handle m_communicator = nullptr;
};

nvidia::DynamicLibrary open_nccl(const Strings& paths, const StepReporter& reporter) {
  std::optional<Error> first_error;
  for (const std::string& path : paths) {
    reporter.loading(path);
    auto library = nvidia::DynamicLibrary::open(path);
    if (library) {
      int version = 0;
      library->call(nvidia::nccl::k_version, &version);
      // Up to 2.8 the minor version had one digit.
      const int unit = version < 10000 ? 1000 : 10000;
      reporter.note("version", fmt::format("{}.{}.{}", version / unit, version % unit / 100, version % 100));
      return *library;
    }
    first_error = first_error.value_or(library.error());
  }
  const std::string reason = first_error ? first_error->message : tr("no path for the library is known");
  reporter.note("load_error", reason);
  throw WorkerError(reason);
}

}  // namespace

Experiment all_reduce_experiment(const NcclRankConfig& config, os::Seconds timeout,
                                 os::VariableChanges variables) {
  const auto work = [config](const Strings& /*steps*/, const StepReporter& reporter) {
    const nvidia::DynamicLibrary library = open_nccl(config.nccl_paths, reporter);
    std::optional<NcclRank> rank;
    reporter.step(k_start_step, [&] { rank.emplace(library, config, reporter); });
    reporter.step("all-reduce", [&] { rank->measure(); });
  };
  variables["NCCL_DEBUG"] = "INFO";
  // NCCL does not buffer a log file, so a crash loses no output.
  variables["NCCL_DEBUG_FILE"] = "/dev/stdout";
  return {{"all-reduce"}, work, timeout, 0, std::move(variables)};
}

}  // namespace gpuready::selftest

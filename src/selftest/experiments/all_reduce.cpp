#include "selftest/experiments/all_reduce.h"

#include "nvidia/api/nccl.h"
#include "util/message.h"

namespace gpuready::selftest {
namespace {

class NcclRank {
public:
  NcclRank(const nvidia::DynamicLibrary& library, const RankOrders& orders, const Reporter& reporter)
      : m_library(library),
        m_orders(orders),
        m_reporter(reporter),
        m_context(m_driver, orders.device, orders.code) {
    nvidia::nccl::Id id{};
    if (orders.rank == 0) {
      call(nvidia::nccl::k_make_id, &id);
      std::string text;
      for (const unsigned char byte : id.bytes) {
        text += fmt::format("{:02x}", byte);
      }
      reporter.note("id", text);
    }
    for (std::size_t i = 0; i < std::min(orders.id.size() / 2, id.bytes.size()); ++i) {
      id.bytes[i] = static_cast<unsigned char>(parse_integer(orders.id.substr(2 * i, 2), 16).value_or(0));
    }
    reporter.doing("joining the other ranks");
    call(nvidia::nccl::k_join, &m_communicator, orders.size, id, orders.rank);
  }

  void measure() const {
    // NCCL picks other protocols for small messages. Every rank must make the very same calls.
    constexpr std::size_t k_small = 4096;
    constexpr int k_repeats = 4;
    Reading reading{"all-reduce", 0, "GB/s"};
    for (const std::size_t bytes : {k_small, m_orders.bytes}) {
      m_reporter.doing("summing " + format_bytes(bytes));
      const Buffer own(m_context, bytes);
      const Buffer sum(m_context, bytes);
      fill(own, 1, offset_of(m_orders.rank));
      // The first call also makes the connections.
      sum_into(sum, own);
      m_context.finish();
      m_reporter.doing("summing " + format_bytes(bytes));
      m_context.fill(sum, {11});
      sum_into(sum, own);
      const double seconds = m_context.time([&] {
        for (int i = 0; i < k_repeats; ++i) {
          sum_into(sum, own);
        }
      });
      // Bus bandwidth, as nccl-tests defines it: what each link carries. One rank only copies.
      const double factor = m_orders.size == 1 ? 1 : 2.0 * (m_orders.size - 1) / m_orders.size;
      reading.value = factor * gigabytes_a_second(bytes, seconds / k_repeats);
      const auto wrong = verify(sum, own);
      reading.wrong = reading.wrong ? reading.wrong : wrong;
    }
    m_reporter.record(reading);
    // A rank that just left could take with it data that others still wait for.
    if (m_orders.size > 1) {
      m_reporter.doing("closing the communicator");
      call(nvidia::nccl::k_leave, m_communicator);
    }
  }

private:
  // Never 0, so that a rank's absence shows, and small enough for 30,000 ranks to add exactly.
  static Word offset_of(int rank) { return rank % 251 + 1; }

  template <typename Signature, typename... Arguments>
  void call(const nvidia::Function<Signature>& function, Arguments... arguments) const {
    if (const int status = m_library.call(function, arguments...); status != 0) {
      throw Failure(
          fmt::format("{} failed: {}", function.name,
                      split_once(m_library.describe(nvidia::nccl::k_error_text, status), " (").first));
    }
  }

  void fill(const Buffer& buffer, Word scale, Word offset) const {
    const Count count = buffer.bytes() / sizeof(float);
    m_context.sweep("fill_numbers", count, buffer.address(), count, scale, offset);
  }

  void sum_into(const Buffer& sum, const Buffer& own) const {
    call(nvidia::nccl::k_all_reduce, own.address(), sum.address(), own.bytes() / sizeof(float),
         nvidia::nccl::Type::fp32, nvidia::nccl::Operation::sum, m_communicator, nvidia::Handle());
  }

  std::optional<std::string> verify(const Buffer& sum, const Buffer& scratch) const {
    Word offsets = 0;
    for (int rank = 0; rank < m_orders.size; ++rank) {
      offsets += offset_of(rank);
    }
    fill(scratch, m_orders.size, offsets);
    m_context.compare(sum, scratch);
    return describe(m_context.take_mismatches());
  }

  const nvidia::DynamicLibrary& m_library;
  const RankOrders& m_orders;
  const Reporter& m_reporter;
  Driver m_driver;
  Context m_context;
  nvidia::Handle m_communicator = nullptr;
};

Result<nvidia::DynamicLibrary> open_nccl(const Strings& paths, const Reporter& reporter) {
  std::optional<Error> first_error;
  for (const std::string& path : paths) {
    reporter.loading(path);
    auto library = nvidia::DynamicLibrary::open(path);
    if (library) {
      int version = 0;
      library->call(nvidia::nccl::k_version, &version);
      // Up to 2.8 the minor version had one digit.
      const int unit = version < 10000 ? 1000 : 10000;
      reporter.note("library", path);
      reporter.note("version", fmt::format("{}.{}.{}", version / unit, version % unit / 100, version % 100));
      return library;
    }
    first_error = first_error.value_or(library.error());
  }
  return fail(first_error.value_or(Error{"no place to look is known"}));
}

}  // namespace

Experiment all_reduce_experiment(const RankOrders& orders, os::Seconds patience,
                                 os::VariableChanges variables) {
  const auto work = [orders](const Strings& /*steps*/, const Reporter& reporter) {
    const auto library = open_nccl(orders.nccl_paths, reporter);
    if (!library) {
      reporter.note("absent", library.error().message);
      throw Failure(library.error().message);
    }
    std::optional<NcclRank> rank;
    reporter.step(k_start, [&] { rank.emplace(*library, orders, reporter); });
    reporter.step("all-reduce", [&] { rank->measure(); });
  };
  variables["NCCL_DEBUG"] = "INFO";
  // Named as a file, the log is not buffered, so a crash loses none of it.
  variables["NCCL_DEBUG_FILE"] = "/dev/stdout";
  return {{"all-reduce"}, work, patience, 0, std::move(variables)};
}

}  // namespace gpuready::selftest

// Matrix products on the tensor cores. The operands are chosen so that the product is exact (see patterns.h),
// and every element is compared, bit for bit, with one that the integer units made.
#include <algorithm>

#include "nvidia/api/cublas.h"
#include "selftest/experiments/one_gpu.h"
#include "util/paths.h"

namespace gpuready::selftest {
namespace {

using kernels::Half;

constexpr Word k_left_seed = 8;
constexpr Word k_right_seed = 9;

class Cublas {
public:
  static Result<Cublas> open(const std::string& path) {
    // Its other half must be the one beside it, whatever LD_LIBRARY_PATH holds.
    if (contains(path, "/")) {
      std::ignore = nvidia::DynamicLibrary::open(
          join_path(parent_of(path), replace_all(file_name(path), "libcublas", "libcublasLt")));
    }
    return nvidia::DynamicLibrary::open(path).and_then([](const nvidia::DynamicLibrary& library) {
      Cublas cublas(library);
      return cublas.start().map([&] { return cublas; });
    });
  }

  // cuBLAS counts by columns, so the operands change places.
  Result<void> multiply(nvidia::Address left, nvidia::Address right, nvidia::Address product, int size,
                        bool is_bf16) const {
    const nvidia::cublas::Type type = is_bf16 ? nvidia::cublas::Type::bf16 : nvidia::cublas::Type::fp16;
    const float one = 1;
    const float zero = 0;
    return call(nvidia::cublas::k_multiply, m_handle, nvidia::cublas::Layout::transposed,
                nvidia::cublas::Layout::as_stored, size, size, size, &one, right, type, size, left, type,
                size, &zero, product, type, size, nvidia::cublas::Sums::fp32, nvidia::cublas::Algorithm::any);
  }

  std::string title() const {
    int version = 0;
    m_library.call(nvidia::cublas::k_version, m_handle, &version);
    return fmt::format("cuBLAS {}.{}", version / 10000, version / 100 % 100);
  }

private:
  explicit Cublas(const nvidia::DynamicLibrary& library) : m_library(library) {}

  template <typename Signature, typename... Arguments>
  Result<void> call(const nvidia::Function<Signature>& function, Arguments... arguments) const {
    const int status = m_library.call(function, arguments...);
    return status == 0 ? Result<void>()
                       : fail("{} returned {}", function.name,
                              m_library.describe(nvidia::cublas::k_status_name, status));
  }

  Result<void> start() {
    return call(nvidia::cublas::k_create, &m_handle).and_then([&] {
      return call(nvidia::cublas::k_set_math_mode, m_handle,
                  nvidia::cublas::MathMode::no_rounding_between_parts);
    });
  }

  nvidia::DynamicLibrary m_library;
  nvidia::Handle m_handle = nullptr;
};

int matrix_size(const GpuBench& bench) {
  // Four matrices of two bytes an element, and two of one.
  constexpr std::size_t k_bytes_an_element = 10;
  constexpr int k_smallest = 256;
  const std::size_t allowed = bench.allowance();
  int size = std::max(bench.orders.sizes.matrix / k_smallest, 1) * k_smallest;
  while (size > k_smallest && k_bytes_an_element * size * size > allowed) {
    size -= k_smallest;
  }
  return size;
}

class Product {
public:
  explicit Product(const GpuBench& bench)
      : m_bench(bench),
        m_context(bench.context),
        m_bf16(bench.orders.uses_bf16),
        m_size(matrix_size(bench)),
        m_count(static_cast<Count>(m_size) * m_size),
        m_left(m_context, m_count * sizeof(Half)),
        m_right(m_context, m_count * sizeof(Half)),
        m_result(m_context, m_count * sizeof(Half)),
        m_exact(m_context, m_count * sizeof(Half)) {
    make_operands();
    choose_multiplier();
  }

  void multiply() const {
    if (!m_cublas) {
      const kernels::Tiling& tiling = m_bf16 ? kernels::k_bf16_tiling : kernels::k_fp16_tiling;
      m_context.launch(m_own_kernel, tiles(tiling), tiling, m_left.address(), m_right.address(),
                       m_result.address(), m_size);
    } else if (const auto done = multiply_with(*m_cublas); !done) {
      throw Failure(done.error().message);
    }
  }

  // A product that is not written cannot then pass as the last one.
  void multiply_and_compare() const {
    m_context.fill(m_result, {10});
    multiply();
    m_context.compare(m_result, m_exact);
  }

  // Two GPU results that agree might both be empty, so the CPU works out a few elements itself.
  std::optional<std::string> sample_on_host() const {
    const auto size = static_cast<Count>(m_size);
    for (const Count place : {Count{0}, size - 1, m_count / 3, m_count - 1}) {
      int sum = 0;
      for (Count k = 0; k < size; ++k) {
        sum += kernels::operand_value(place / size * size + k, k_left_seed) *
               kernels::operand_value(place % size * size + k, k_right_seed);
      }
      const Half wanted = kernels::to_half(sum, 2 * kernels::k_operand_shift, m_bf16);
      Half found = 0;
      m_context.download(&found, m_result.address() + place * sizeof(Half), sizeof(found));
      if (found != wanted) {
        return fmt::format("element {} is {:#06x}, and the CPU makes it {:#06x}", place, found, wanted);
      }
    }
    return std::nullopt;
  }

  double teraflops(double seconds) const { return 2e-12 * static_cast<double>(m_count) * m_size / seconds; }
  std::string title() const {
    return fmt::format("{}, {}", m_bf16 ? "bf16" : "fp16", m_cublas ? m_cublas->title() : "own kernel");
  }

private:
  Count tiles(const kernels::Tiling& tiling) const { return m_count / tiling.rows / tiling.columns; }

  Result<void> multiply_with(const Cublas& cublas) const {
    return cublas.multiply(m_left.address(), m_right.address(), m_result.address(), m_size, m_bf16);
  }

  void make_operands() const {
    const Buffer left(m_context, m_count);
    const Buffer right(m_context, m_count);
    const int is_bf16 = m_bf16 ? 1 : 0;
    m_context.sweep("fill_operand", m_count, left.address(), m_left.address(), m_count, k_left_seed, is_bf16);
    m_context.sweep("fill_operand", m_count, right.address(), m_right.address(), m_count, k_right_seed,
                    is_bf16);
    m_context.launch(m_context.kernel("multiply_exactly"), tiles(kernels::k_reference_tiling),
                     kernels::k_reference_tiling, left.address(), right.address(), m_exact.address(), m_size,
                     is_bf16);
    m_context.finish();
  }

  // A cuBLAS that does not suit this driver or GPU says nothing against the GPU.
  void choose_multiplier() {
    const Reporter& reporter = m_bench.reporter;
    for (const std::string& path : m_bench.orders.cublas_paths) {
      reporter.loading(path);
      const auto cublas = Cublas::open(path);
      const auto works = cublas.and_then([&](const Cublas& loaded) { return multiply_with(loaded); });
      if (works) {
        m_cublas = *cublas;
        reporter.note("cublas", path);
        break;
      }
      if (contains(path, "/")) {
        reporter.note("cublas problem", fmt::format("{} could not be used: {}", path, works.error().message));
      }
    }
    reporter.doing(fmt::format("multiplying ({})", title()));
    if (!m_cublas) {
      m_own_kernel = m_bf16 ? m_context.bf16_kernel() : m_context.kernel("multiply_fp16");
    }
  }

  const GpuBench& m_bench;
  const Context& m_context;
  bool m_bf16;
  int m_size;
  Count m_count;
  Buffer m_left;
  Buffer m_right;
  Buffer m_result;
  Buffer m_exact;
  std::optional<Cublas> m_cublas;
  nvidia::Handle m_own_kernel = nullptr;
};

// What a burn has seen so far.
struct BurnRecord {
  std::vector<double> rates;
  Count products = 0;
  Count wrong_words = 0;
  std::optional<std::string> first_fault;
  Sensors worst;

  void add_faults(const kernels::Mismatches& found, std::string_view where, os::Seconds when) {
    wrong_words += found.count;
    if (found.count > 0 && !first_fault) {
      first_fault = fmt::format("after {:.0f} s, in {}: {}", when.count(), where, *describe(found));
    }
  }

  void add_sensors(Sensors now) {
    now.celsius = std::max(now.celsius, worst.celsius);
    now.watts = std::max(now.watts, worst.watts);
    now.throttle_reasons |= worst.throttle_reasons;
    worst = now;
  }

  // Of the second half, when the GPU is hot.
  double settled_rate() const {
    std::vector<double> late(rates.begin() + std::ssize(rates) / 2, rates.end());
    std::sort(late.begin(), late.end());
    return late[late.size() / 2];
  }
};

}  // namespace

void multiply_matrices(const GpuBench& bench) {
  const Product product(bench);
  Reading reading{"matmul", 0, "TFLOP/s", product.title()};
  reading.value =
      product.teraflops(bench.context.steady_time([&] { product.multiply(); }, bench.sense_into(reading)));
  for (int i = 0; i < 4; ++i) {
    product.multiply_and_compare();
  }
  reading.wrong = describe(bench.context.take_mismatches());
  if (!reading.wrong) {
    reading.wrong = product.sample_on_host();
  }
  bench.reporter.record(reading);
}

void burn(const GpuBench& bench) {
  constexpr double k_round_seconds = 0.25;
  constexpr os::Seconds k_between_reports{10};
  const Context& context = bench.context;
  const Product product(bench);
  const PatternField field(bench);
  const auto errors_before = bench.sensors.uncorrected_errors();
  const double once = context.time([&] { product.multiply_and_compare(); });
  const auto repeats = static_cast<int>(std::clamp(k_round_seconds / once, 1.0, 200.0));
  const auto multiply_repeatedly = [&] {
    for (int i = 0; i < repeats; ++i) {
      product.multiply_and_compare();
    }
  };
  BurnRecord record;
  Sensors now;
  const auto start = std::chrono::steady_clock::now();
  os::Seconds next_report = k_between_reports;
  for (os::Seconds elapsed{0}; elapsed < bench.orders.burn;) {
    const Pattern pattern{static_cast<Word>(record.rates.size())};
    field.fill(pattern);
    const double seconds = context.time(multiply_repeatedly, [&] { now = bench.sensors.read(); });
    elapsed = std::chrono::steady_clock::now() - start;
    record.add_faults(context.take_mismatches(), "a matrix product", elapsed);
    field.check(pattern);
    record.add_faults(context.take_mismatches(), "memory", elapsed);
    record.add_sensors(now);
    record.rates.push_back(product.teraflops(seconds / repeats));
    record.products += repeats;
    bench.reporter.doing(fmt::format("burning, {:.0f} s in", elapsed.count()));
    if (elapsed >= next_report) {
      next_report += k_between_reports;
      bench.reporter.progress(fmt::format(
          "{} after {:.0f} s: {:.0f} TFLOP/s{}{}, {}", bench.orders.device.label(), elapsed.count(),
          record.rates.back(), now.celsius ? fmt::format(", {} C", *now.celsius) : "",
          now.watts ? fmt::format(", {} W", *now.watts) : "", counted(record.wrong_words, "wrong word")));
    }
  }
  if (const auto errors = bench.sensors.uncorrected_errors(); errors_before && errors > errors_before) {
    record.first_fault =
        record.first_fault.value_or(counted(*errors - *errors_before, "new uncorrected ECC error"));
  }
  const Reporter& reporter = bench.reporter;
  reporter.record({"burn", record.settled_rate(), "TFLOP/s",
                   product.title() + ", " + counted(record.products, "product"), std::nullopt, record.worst});
  reporter.record(
      {"burn-errors", static_cast<double>(record.wrong_words), "wrong words", "", record.first_fault});
  if (record.worst.celsius) {
    reporter.record({"burn-temperature", static_cast<double>(*record.worst.celsius), "C", "at most"});
  }
  if (record.worst.watts) {
    reporter.record({"burn-power", static_cast<double>(*record.worst.watts), "W", "at most"});
  }
}

}  // namespace gpuready::selftest

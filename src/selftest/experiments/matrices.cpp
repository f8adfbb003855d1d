// Matrix products on the tensor cores. The operands are chosen so that the product is exact (see patterns.h),
// and every element is compared, bit for bit, with a reference from the integer units.
#include <algorithm>

#include "nvidia/api/cublas.h"
#include "selftest/experiments/one_gpu.h"
#include "util/paths.h"

namespace gpuready::selftest {
namespace {

namespace cublas = nvidia::cublas;
using kernels::Half;

constexpr Word k_left_seed = 8;
constexpr Word k_right_seed = 9;

class Cublas {
public:
  static Result<Cublas> open(const std::string& path) {
    // Load the libcublasLt of the same folder first, so that LD_LIBRARY_PATH cannot supply another version.
    if (contains(path, "/")) {
      std::ignore = nvidia::DynamicLibrary::open(
          join_path(parent_of(path), replace_all(file_name(path), "libcublas", "libcublasLt")));
    }
    Cublas loaded(TRY(nvidia::DynamicLibrary::open(path)));
    TRY(loaded.call(cublas::k_create, &loaded.m_handle));
    TRY(loaded.call(cublas::k_set_math_mode, loaded.m_handle, cublas::MathMode::full_precision_reduction));
    return loaded;
  }

  // cuBLAS is column-major, so the operands are swapped.
  Result<void> multiply(nvidia::Address left, nvidia::Address right, nvidia::Address product, int size,
                        bool is_bf16) const {
    const cublas::Type type = is_bf16 ? cublas::Type::bf16 : cublas::Type::fp16;
    const float one = 1;
    const float zero = 0;
    return call(cublas::k_gemm, m_handle, cublas::Operation::transposed, cublas::Operation::as_stored, size,
                size, size, &one, right, type, size, left, type, size, &zero, product, type, size,
                cublas::ComputeType::fp32, cublas::Algorithm::any);
  }

  std::string title() const {
    int version = 0;
    m_library.call(cublas::k_version, m_handle, &version);
    return fmt::format("cuBLAS {}.{}", version / 10000, version / 100 % 100);
  }

private:
  explicit Cublas(const nvidia::DynamicLibrary& library) : m_library(library) {}

  template <typename Signature, typename... Arguments>
  Result<void> call(const nvidia::Function<Signature>& function, Arguments... arguments) const {
    if (const int status = m_library.call(function, arguments...); status != 0) {
      return fail("{function} returned {status}", function.name,
                  m_library.status_text(cublas::k_status_name, status));
    }
    return {};
  }

  nvidia::DynamicLibrary m_library;
  nvidia::Handle m_handle = nullptr;
};

int matrix_size(const GpuSession& session) {
  // Four matrices of two bytes an element, and two of one.
  constexpr std::size_t k_bytes_per_element = 10;
  constexpr int k_smallest = 256;
  const std::size_t allowed = session.memory_budget();
  int size = std::max(session.config.sizes.matrix / k_smallest, 1) * k_smallest;
  while (size > k_smallest && k_bytes_per_element * size * size > allowed) {
    size -= k_smallest;
  }
  return size;
}

class MatrixProduct {
public:
  explicit MatrixProduct(const GpuSession& session)
      : m_session(session),
        m_context(session.context),
        m_bf16(session.config.uses_bf16),
        m_size(matrix_size(session)),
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
      throw WorkerError(done.error().message);
    }
  }

  // Overwrites the result first, so that a kernel that writes nothing cannot pass.
  void multiply_and_compare() const {
    m_context.fill(m_result, {10});
    multiply();
    m_context.compare(m_result, m_exact);
  }

  // The product and the reference could both be all zeros, so the CPU computes a few elements too.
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
      m_context.call(cu::k_download, &found, m_result.address() + place * sizeof(Half), sizeof(found));
      if (found != wanted) {
        return tr("element {index} is {found:#06x}, but the CPU computes {expected:#06x}", place, found,
                  wanted);
      }
    }
    return std::nullopt;
  }

  double teraflops(double seconds) const { return 2e-12 * static_cast<double>(m_count) * m_size / seconds; }
  std::string title() const {
    const char* type = m_bf16 ? "bf16" : "fp16";
    return m_cublas ? fmt::format("{}, {}", type, m_cublas->title()) : tr("{type}, own kernel", type);
  }
  bool uses_own_kernel() const { return !m_cublas; }

private:
  Count tiles(const kernels::Tiling& tiling) const { return m_count / tiling.rows / tiling.columns; }

  Result<void> multiply_with(const Cublas& library) const {
    return library.multiply(m_left.address(), m_right.address(), m_result.address(), m_size, m_bf16);
  }

  void make_operands() const {
    const DeviceBuffer left(m_context, m_count);
    const DeviceBuffer right(m_context, m_count);
    const int is_bf16 = m_bf16 ? 1 : 0;
    m_context.launch_elementwise("fill_operand", m_count, left.address(), m_left.address(), m_count,
                                 k_left_seed, is_bf16);
    m_context.launch_elementwise("fill_operand", m_count, right.address(), m_right.address(), m_count,
                                 k_right_seed, is_bf16);
    m_context.launch(m_context.kernel("multiply_exactly"), tiles(kernels::k_reference_tiling),
                     kernels::k_reference_tiling, left.address(), right.address(), m_exact.address(), m_size,
                     is_bf16);
    m_context.finish();
  }

  // A cuBLAS that does not support this driver or GPU is no fault of the GPU: try the next, then our kernel.
  void choose_multiplier() {
    const StepReporter& reporter = m_session.reporter;
    for (const std::string& path : m_session.config.cublas_paths) {
      reporter.loading(path);
      const auto library = Cublas::open(path);
      const auto works = library.and_then([&](const Cublas& loaded) { return multiply_with(loaded); });
      if (works) {
        m_cublas = *library;
        reporter.note("cublas", path);
        break;
      }
      if (contains(path, "/")) {
        reporter.note("cublas_error", tr("{path} could not be used: {reason}", path, works.error().message));
      }
    }
    reporter.set_activity(tr("multiplying ({method})", title()));
    if (!m_cublas) {
      m_own_kernel = m_bf16 ? m_context.bf16_kernel() : m_context.kernel("multiply_fp16");
    }
  }

  const GpuSession& m_session;
  const CudaContext& m_context;
  bool m_bf16;
  int m_size;
  Count m_count;
  DeviceBuffer m_left;
  DeviceBuffer m_right;
  DeviceBuffer m_result;
  DeviceBuffer m_exact;
  std::optional<Cublas> m_cublas;
  nvidia::Handle m_own_kernel = nullptr;
};

struct BurnRecord {
  std::vector<double> rates;
  Count products = 0;
  Count wrong_words = 0;
  std::optional<std::string> first_failure;
  Sensors worst;

  void add_faults(const kernels::Mismatches& in_product, const kernels::Mismatches& in_memory,
                  os::Seconds when) {
    wrong_words += in_product.count + in_memory.count;
    if (!first_failure && in_product.count > 0) {
      first_failure = tr("after {seconds:.0f} s, in a matrix product: {error}", when.count(),
                         *describe_mismatches(in_product));
    } else if (!first_failure && in_memory.count > 0) {
      first_failure =
          tr("after {seconds:.0f} s, in memory: {error}", when.count(), *describe_mismatches(in_memory));
    }
  }

  void add_sensors(Sensors now) {
    now.celsius = std::max(now.celsius, worst.celsius);
    now.watts = std::max(now.watts, worst.watts);
    now.throttle_reasons |= worst.throttle_reasons;
    worst = now;
  }

  // The median of the second half, when the GPU is hot.
  double settled_rate() const { return median_of({rates.begin() + std::ssize(rates) / 2, rates.end()}); }

  std::string describe_progress(const Sensors& now) const {
    Strings values{fmt::format("{:.0f} TFLOP/s", rates.back())};
    for (const auto& [value, unit] : {std::pair(now.celsius, "C"), {now.watts, "W"}}) {
      if (value) {
        values.push_back(fmt::format("{} {}", *value, unit));
      }
    }
    values.push_back(tr_plural("{count} wrong word", "{count} wrong words", wrong_words));
    return join(values, ", ");
  }
};

}  // namespace

void multiply_matrices(const GpuSession& session) {
  const MatrixProduct product(session);
  Reading reading{"matmul", ReadingKind::matmul_speed, "TFLOP/s", product.title()};
  reading.uses_own_kernel = product.uses_own_kernel();
  reading.value = product.teraflops(
      session.context.median_time([&] { product.multiply(); }, session.sensor_recorder(reading)));
  for (int i = 0; i < 4; ++i) {
    product.multiply_and_compare();
  }
  reading.wrong = session.context.take_error();
  if (!reading.wrong) {
    reading.wrong = product.sample_on_host();
  }
  session.reporter.record(reading);
}

void burn(const GpuSession& session) {
  constexpr double k_round_seconds = 0.25;
  constexpr os::Seconds k_between_reports{10};
  const CudaContext& context = session.context;
  const MatrixProduct product(session);
  const PatternMemory memory(session);
  const auto errors_before = session.sensors.uncorrected_errors();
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
  for (os::Seconds elapsed{0}; elapsed < session.config.burn;) {
    const Pattern pattern{static_cast<Word>(record.rates.size())};
    memory.fill(pattern);
    const double seconds = context.time(multiply_repeatedly, [&] { now = session.sensors.read(); });
    elapsed = std::chrono::steady_clock::now() - start;
    const kernels::Mismatches in_product = context.take_mismatches();
    memory.check(pattern);
    record.add_faults(in_product, context.take_mismatches(), elapsed);
    record.add_sensors(now);
    record.rates.push_back(product.teraflops(seconds / repeats));
    record.products += repeats;
    session.reporter.set_activity(tr("burn test, after {seconds:.0f} s", elapsed.count()));
    if (elapsed >= next_report) {
      next_report += k_between_reports;
      session.reporter.progress(tr("{gpu} after {seconds:.0f} s: {values}", session.config.device.label(),
                                   elapsed.count(), record.describe_progress(now)));
    }
  }
  const auto errors = session.sensors.uncorrected_errors();
  if (!record.first_failure && errors_before && errors > errors_before) {
    record.first_failure = tr_plural("{count} new uncorrected ECC error",
                                     "{count} new uncorrected ECC errors", *errors - *errors_before);
  }
  const StepReporter& reporter = session.reporter;
  reporter.record(
      {"burn", ReadingKind::burn_speed, "TFLOP/s",
       tr_plural("{method}, {count} product", "{method}, {count} products", record.products, product.title()),
       record.settled_rate(), std::nullopt, record.worst, product.uses_own_kernel()});
  // untranslated: a unit in the JSON report
  reporter.record({"burn-errors", ReadingKind::count, "wrong words", "",
                   static_cast<double>(record.wrong_words), record.first_failure});
  if (record.worst.celsius) {
    reporter.record({"burn-temperature", ReadingKind::count, "C", tr("at most"),
                     static_cast<double>(*record.worst.celsius)});
  }
  if (record.worst.watts) {
    reporter.record(
        {"burn-power", ReadingKind::count, "W", tr("at most"), static_cast<double>(*record.worst.watts)});
  }
}

}  // namespace gpuready::selftest

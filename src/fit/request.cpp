#include "fit/request.h"

#include "fit/architecture.h"
#include "snapshot/gpus.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::fit {
namespace {

// Sets all but the number of GPUs.
Result<Workload> complete_workload(const FitOptions& options, const FitKnowledge& knowledge) {
  Workload work = options.workload;
  work.optimizer = lower(work.optimizer);
  work.sequence = options.sequence.value_or(work.sequence);
  work.weight_bits = options.weight_bits.value_or(work.mode == Mode::qlora ? 4 : 16);
  work.tensor_parallel = options.tensor_parallel.value_or(1);
  work.sharding =
      std::min(static_cast<Sharding>(options.parallelism.value_or(Parallelism::ddp)), Sharding::fsdp);
  work.checkpointing &= work.trains();
  work.state_space_kernels = has(options.packages, knowledge.state_space_package);
  if (!knowledge.optimizer.contains(work.optimizer)) {
    const Strings names = mapped(knowledge.optimizer, [](const auto& entry) { return entry.first; });
    return fail("--optimizer {name}: {reason}", options.workload.optimizer,
                expected_one_of(work.optimizer, names));
  }
  if (work.mode == Mode::full && work.weight_bits < 16) {
    return fail("--bits is for frozen weights, so it needs --mode infer, lora or qlora");
  }
  if (!work.trains() && work.sharding != Sharding::ddp) {
    return fail("--parallel is for training; inference divides a model with --tensor-parallel");
  }
  return work;
}

// Each GPU must hold an equal share, so the smallest one decides.
Result<GpuCapacity> smallest_gpu(std::vector<snapshot::Gpu> gpus, const FitOptions& options,
                                 const catalog::Catalog& catalog, const FitKnowledge& knowledge) {
  if (gpus.empty()) {
    return options.target_snapshot
               ? fail("{path} shows no GPU; name one with --gpu", *options.target_snapshot)
               : fail("this machine shows no GPU; name one with --gpu");
  }
  // A job on one GPU uses the first.
  if (!options.gpus && !options.parallelism && !options.tensor_parallel) {
    gpus.resize(1);
  }
  std::optional<GpuCapacity> smallest;
  for (snapshot::Gpu& gpu : gpus) {
    if (options.target_snapshot) {
      gpu.memory_used.reset();
    }
    const auto capacity = capacity_of(gpu, catalog, knowledge);
    if (!capacity) {
      return fail("{gpu}: {reason}; give its size with --gpu-memory", gpu.title(), capacity.error().message);
    }
    if (!smallest || capacity->bytes < smallest->bytes) {
      smallest = *capacity;
    }
  }
  return *smallest;
}

Result<void> check_gpu_count(const Workload& work, const FitOptions& options) {
  if (options.gpu_count && work.gpus > *options.gpu_count) {
    return fail("the work is spread over {gpus} GPUs, and --gpu {name}:{number} has fewer", work.gpus,
                *options.gpu_name, *options.gpu_count);
  }
  if (work.gpus % work.tensor_parallel != 0) {
    return fail("--tensor-parallel {ways}: it should divide the number of GPUs, {gpus}", work.tensor_parallel,
                work.gpus);
  }
  if (work.gpus == 1 && work.sharding != Sharding::ddp) {
    return fail("--parallel {kind} needs several GPUs: add --gpus N", name_of(*options.parallelism));
  }
  return {};
}

}  // namespace

Result<FitRequest> make_request(const FitOptions& options, const snapshot::Snapshot& machine,
                                const catalog::Catalog& catalog, const FitKnowledge& knowledge) {
  const Workload workload = TRY(complete_workload(options, knowledge));
  FitRequest request{options, workload};
  if (options.names_gpu()) {
    const std::string name = options.gpu_name.value_or("GPU");
    const auto mib = options.gpu_gib ? std::optional(*options.gpu_gib * 1024) : std::nullopt;
    request.gpu = capacity_by_name(name, mib, catalog, knowledge);
    request.available_gpus = options.gpu_count.value_or(1);
    if (!request.gpu) {
      return fail("--gpu {name}: {reason}. --gpu-memory gives the size of any GPU", name,
                  request.gpu.error().message);
    }
  } else {
    const std::vector<snapshot::Gpu> gpus = snapshot::visible_gpus(machine, catalog).gpus;
    request.gpu = smallest_gpu(gpus, options, catalog, knowledge);
    request.available_gpus = std::max<std::int64_t>(1, std::ssize(gpus));
  }
  Workload& work = request.workload;
  const bool uses_all_gpus = options.gpu_count || options.parallelism;
  work.gpus =
      options.gpus.value_or(std::max(work.tensor_parallel, uses_all_gpus ? request.available_gpus : 1));
  work.flash_kernels = !(request.gpu && request.gpu->lacks_bf16(knowledge));
  request.available_gpus = std::max(request.available_gpus, work.gpus);
  TRY(check_gpu_count(work, options));
  return request;
}

FitRequest with_model_defaults(FitRequest request, const Architecture& model) {
  Workload& work = request.workload;
  if (!request.options.sequence && model.longest_sequence > 0) {
    work.sequence = std::min(work.sequence, static_cast<std::int64_t>(model.longest_sequence));
  }
  if (!request.options.weight_bits && model.quantization &&
      (work.mode == Mode::lora || work.mode == Mode::infer)) {
    work.weight_bits = model.quantization_bits;
  }
  return request;
}

}  // namespace gpuready::fit

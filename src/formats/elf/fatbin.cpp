// A .nv_fatbin section is a series of containers, one for each CUDA source file. A container has one entry
// for each build. NVIDIA does not document the layout; docs/check.md lists the fields that are read here.
#include "formats/elf/fatbin.h"

#include <algorithm>

#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::formats {
namespace {

constexpr std::uint32_t k_container_magic = 0xBA55ED50;
constexpr std::uint64_t k_container_header = 16;
constexpr std::uint64_t k_entry_header = 48;
constexpr std::uint16_t k_ptx_entry = 1;
constexpr std::uint16_t k_sass_entry = 2;
constexpr std::uint64_t k_arch_specific = 0x100000;
constexpr std::uint64_t k_family_specific = 0x200000;
// Real libraries have a few dozen builds or groups at most, and pad only to align their containers.
constexpr std::size_t k_max_builds = 256;
constexpr std::size_t k_max_kernel_groups = 1024;
constexpr std::uint64_t k_longest_padding = 1U << 20;

// nvcc's device-link step leaves a cubin for its default architecture even when there are no kernels.
bool is_empty_cubin(const ByteSource& file, FileRange payload) {
  const std::string cubin = payload.size <= 4096 ? file.read(payload.offset, payload.size).value_or("") : "";
  return cubin.starts_with("\177ELF") && contains(cubin, ".shstrtab") && !contains(cubin, ".text.");
}

Result<std::vector<GpuCode>> parse_entries(const ByteSource& file, FileRange container) {
  std::vector<GpuCode> builds;
  for (std::uint64_t at = 0; container.size - at >= k_entry_header;) {
    const std::string entry = file.read(container.offset + at, k_entry_header).value_or("");
    const auto kind = value_at<std::uint16_t>(entry, 0);
    const std::uint64_t header = value_at<std::uint32_t>(entry, 4);
    const auto payload = value_at<std::uint64_t>(entry, 8);
    if (header < k_entry_header || header > container.size - at || payload > container.size - at - header) {
      return fail("a fatbin entry at byte {offset} is corrupt", container.offset + at);
    }
    const bool is_only_entry = header + payload == container.size;
    if (kind == k_ptx_entry ||
        (kind == k_sass_entry &&
         !(is_only_entry && is_empty_cubin(file, {container.offset + header, payload})))) {
      const auto flags = value_at<std::uint64_t>(entry, 0x28);
      GpuCode code{.arch = value_at<std::uint16_t>(entry, 0x1C)};
      if ((flags & k_arch_specific) != 0) {
        code.suffix = "a";
      } else if ((flags & k_family_specific) != 0) {
        code.suffix = "f";
      }
      if (kind == k_ptx_entry) {
        code.ptx_version =
            fmt::format("{}.{}", value_at<std::uint16_t>(entry, 0x1A), value_at<std::uint16_t>(entry, 0x18));
      }
      add_once(builds, std::move(code));
    }
    if (builds.size() > k_max_builds) {
      return fail("the fatbin at byte {offset} has more than {limit} different builds", container.offset,
                  k_max_builds);
    }
    at += header + payload;
  }
  std::sort(builds.begin(), builds.end(), [](const GpuCode& a, const GpuCode& b) {
    return std::tie(a.ptx_version, a.arch, a.suffix) < std::tie(b.ptx_version, b.arch, b.suffix);
  });
  return builds;
}

}  // namespace

std::string GpuCode::name() const {
  return fmt::format("{}_{}{}", is_ptx() ? "compute" : "sm", arch, suffix);
}

Result<std::vector<KernelGroup>> parse_fatbins(const ByteSource& file, FileRange section) {
  if (!file.holds(section.offset, section.size)) {
    return fail("its GPU code lies beyond the end of the file");
  }
  std::vector<KernelGroup> groups;
  std::uint64_t padding = 0;
  for (std::uint64_t at = 0; at + k_container_header <= section.size;) {
    const auto header = file.read(section.offset + at, k_container_header);
    if (header && value_at<std::uint64_t>(*header, 0) == 0) {
      at += 8;
      padding += 8;
      if (padding > k_longest_padding) {
        return fail("its GPU code has more than {size} of zeros at byte {offset}",
                    format_bytes(k_longest_padding), section.offset + at - padding);
      }
      continue;
    }
    padding = 0;
    const std::uint64_t start = at + value_at<std::uint16_t>(header.value_or(""), 6);
    const auto size = value_at<std::uint64_t>(header.value_or(""), 8);
    if (!header || value_at<std::uint32_t>(*header, 0) != k_container_magic ||
        start < at + k_container_header || start > section.size || size > section.size - start) {
      return fail("the fatbin at byte {offset} has an unknown layout", section.offset + at);
    }
    std::vector<GpuCode> builds = TRY(parse_entries(file, {section.offset + start, size}));
    if (auto* group = first(groups, [&](const KernelGroup& g) { return g.builds == builds; })) {
      ++group->containers;
    } else if (!builds.empty()) {
      groups.push_back({std::move(builds), 1});
    }
    if (groups.size() > k_max_kernel_groups) {
      return fail("its GPU code has more than {limit} different sets of builds", k_max_kernel_groups);
    }
    at = (start + size + 7) / 8 * 8;
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const KernelGroup& a, const KernelGroup& b) { return a.containers > b.containers; });
  return groups;
}

std::string capability_text(int capability) {
  return fmt::format("{}.{}", capability / 10, capability % 10);
}

}  // namespace gpuready::formats

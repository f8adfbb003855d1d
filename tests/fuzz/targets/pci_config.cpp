#include "formats/pci_config.h"

#include "../targets.h"

namespace gpuready {

void fuzz_pci_config(std::string_view bytes) {
  const auto control = formats::read_acs_control(bytes);
  insist(!formats::read_acs_control(bytes.substr(0, 64)), "what an unprivileged reader gets proves nothing");
  if (!control) {
    return;
  }
  insist(*control >= 0 && *control <= 0xFFFF, "the register has 16 bits");
  insist(formats::acs_redirect_bits(*control).empty() == ((*control & 0x2C) == 0),
         "every redirecting bit is named");
  // Exactly 256 bytes is the whole of a conventional device, and so no shorter read of anything.
  for (std::size_t length = 257; length < bytes.size(); length += 1 + length / 4) {
    insist(formats::read_acs_control(bytes.substr(0, length)).value_or(*control) == *control,
           "a short read gives the same answer or none");
  }
}

}  // namespace gpuready

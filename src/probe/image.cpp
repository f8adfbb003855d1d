#include "probe/image.h"

#include "os/host.h"
#include "os/ownership.h"
#include "os/process.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::probe {

Result<std::string> run_in_image(const std::string& image, const Strings& arguments, Strings mounts) {
  if (!os::exists(image)) {
    return fail("there is no such file");
  }
  const auto program = os::find_tool("apptainer") ? os::find_tool("apptainer") : os::find_tool("singularity");
  if (!program) {
    return fail("neither apptainer nor singularity is on PATH; on a cluster, load its module");
  }
  os::Command command{{*program, "exec", "--nv"}, {}, os::Seconds(600)};
  mounts.push_back(os::own_path());
  if (const auto data = os::variable("GPUREADY_DATA")) {
    mounts.push_back(os::absolute_path(*data));
    command.variables["GPUREADY_DATA"] = mounts.back();
  }
  for (const std::string& path : mounts) {
    if (path.find_first_of(":,") != std::string::npos) {
      return fail("{} cannot be mounted, because its name has a colon or a comma", path);
    }
    append(command.words, {"--bind", fmt::format("{0}:{0}:ro", path)});
  }
  command.words.push_back(os::absolute_path(image));

  const auto attempt = [&](const std::string& gpuready) {
    os::Command inside = command;
    inside.words.push_back(gpuready);
    append(inside.words, arguments);
    return os::run_command(inside);
  };
  auto completion = attempt(os::own_path());
  if (completion && !completion->succeeded() && contains(completion->errors, "GLIBC_")) {
    if (auto second = attempt("gpuready"); second && second->succeeded()) {
      completion = second;
    }
  }
  return completion.and_then([&](const os::Completion& done) -> Result<std::string> {
    if (done.succeeded()) {
      return done.output;
    }
    const std::string errors = without_escapes(done.errors);
    const auto said = lines(trim(errors));
    return fail("the check could not run inside it: {}",
                done.timed_out ? "it took too long"
                : said.empty() ? fmt::format("{} ended with status {}", *program, done.status)
                               : std::string(said.back()));
  });
}

}  // namespace gpuready::probe

#include "probe/image.h"

#include "os/ownership.h"
#include "os/process.h"
#include "os/this_process.h"
#include "os/variables.h"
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
      return fail("{path} cannot be mounted, because its name has a colon or a comma", path);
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
  if (!completion) {
    return fail(completion.error());
  }
  if (completion->succeeded()) {
    return completion->output;
  }
  if (completion->timed_out) {
    return fail("the check could not run inside it: it took too long");
  }
  const std::string errors = without_escapes(completion->errors);
  if (trim(errors).empty()) {
    return fail("the check could not run inside it: {program} ended with status {status}", *program,
                completion->status);
  }
  return fail("the check could not run inside it: {reason}", lines(trim(errors)).back());
}

}  // namespace gpuready::probe

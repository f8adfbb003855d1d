
#include "os/process.h"

#include <unistd.h>

#include <stdexcept>

#include "os/file_writing.h"
#include "support.h"

namespace gpuready {

TEST_CASE("an exception in a fork does not run the parent's destructors") {
  const auto folder = os::TemporaryFolder::create();
  auto process =
      os::Process::fork_function([]() -> std::string { throw std::runtime_error("boom"); }, os::Seconds(60));
  const os::ProcessResult result = process.value().wait();
  CHECK(result.status == 1);
  CHECK(result.errors == "boom\n");
  CHECK(os::is_folder(folder.value().path()));
}

TEST_CASE("a flood of output neither defeats the timeout nor fills memory") {
  const os::ProcessResult result = os::run_command({{"yes"}, {}, os::Seconds(0.3)}).value();
  CHECK(result.timed_out);
  CHECK(result.output.size() <= 16U << 20);
}

TEST_CASE("input is awaited on a non-blocking standard input") {
  os::Pipe pipe = os::Pipe::open();
  os::make_nonblocking(pipe.read_end.number());
  const auto read_pipe = [&] {
    pipe.write_end.close();
    dup2(pipe.read_end.number(), STDIN_FILENO);
    return os::read_input("-").value_or("failed");
  };
  auto reader = os::Process::fork_function(read_pipe, os::Seconds(60));
  usleep(100'000);
  os::write_all(pipe.write_end.number(), "late");
  pipe.write_end.close();
  CHECK(reader.value().wait().output == "late");
}

}  // namespace gpuready

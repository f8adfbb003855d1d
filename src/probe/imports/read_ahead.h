#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "probe/imports/values.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe::imports {

using LexedFile = Result<std::shared_ptr<Code>>;

LexedFile read_users_file(const std::string& path);

// The interpreter has one thread, and reading and lexing would take half of its time, or nearly all on a
// network file system. So other threads prepare the files that the modules seen so far always import.
class ReadAhead {
public:
  explicit ReadAhead(const SiteContents& site);
  ReadAhead(const ReadAhead&) = delete;
  ~ReadAhead();

  // The same result whether or not the file was foreseen.
  LexedFile take(const std::string& module, const std::string& path);

private:
  struct Job {
    std::string module;
    std::string path;
    std::shared_ptr<const Code> code;  // if it has been read already
  };
  enum class State { queued, reading, ready, taken };
  struct File {
    State state = State::queued;
    std::shared_ptr<Code> code;
  };

  void work();
  std::vector<Job> imports_of(const Job& job) const;

  const SiteContents& m_site;
  std::mutex m_mutex;
  std::condition_variable m_has_work;
  std::condition_variable m_has_read;
  std::vector<Job> m_jobs;  // a stack, since imports run depth first
  std::unordered_map<std::string, File> m_files;
  std::size_t m_ready_bytes = 0;
  bool m_is_closing = false;
  std::vector<std::thread> m_threads;
};

}  // namespace gpuready::probe::imports

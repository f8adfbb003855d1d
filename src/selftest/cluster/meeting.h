#pragma once

// How the ranks of a job find rank 0. Each side proves that it has the job's key by signing both random
// challenges, so that a rank of another job, or a stranger on the port, is neither admitted nor obeyed:
//
//     rank 0:  gpuready-2 JOB SOURCE CHALLENGE
//     rank N:  N SOURCE CHALLENGE2 SIGNATURE(session key, "join")
//     rank 0:  SIGNATURE(session key, "admit"), or "other-key"
//
// The session key is SIGNATURE(job's key, JOB " " N " " CHALLENGE " " CHALLENGE2), and signs all that
// follows. JOB is public. It stands for the job's identity and the port, so a call that is passed on from
// another port fails. SOURCE says where the key came from, for messages.
//
// A rank with the wrong key cannot be told from a stranger. So a mismatch is reported at once, but ends
// nothing: both sides go on waiting for a peer that has the right key.

#include <functional>
#include <map>

#include "selftest/cluster/job_key.h"
#include "selftest/cluster/signed_connection.h"

namespace gpuready::selftest {

struct Meeting {
  const Launch& launch;
  // With the source `none`, nobody is admitted, and the meeting lasts only until the others have been told.
  JobKey key;
  os::Seconds timeout;
  // Called for the first peer that claims to be of this job and has another key, with the reason.
  std::function<void(const std::string&)> on_key_mismatch;
};

struct Admissions {
  std::map<int, SignedConnection> members;    // by rank
  std::map<int, std::string> key_mismatches;  // by the rank that the caller claimed
  int refused = 0;                            // other calls
  std::string place;                          // where rank 0 listened
};

// For rank 0, whose name for itself is `host`. Returns when all have come or the time is up.
Result<Admissions> admit_ranks(const Meeting& meeting, const std::string& host);

// For the other ranks. The error tells what each address answered.
Result<SignedConnection> join_rank_zero(const Meeting& meeting);

}  // namespace gpuready::selftest

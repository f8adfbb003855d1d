#pragma once

// Rank 0 listens on a port that anyone can reach, and the other ranks run what it requests. So each side
// proves that it has the shared key, by signing both random challenges:
//
//     rank 0:  gpuready-3 TAG SOURCE CHALLENGE
//     rank N:  N SOURCE CHALLENGE2 HMAC(session key, "join")
//     rank 0:  HMAC(session key, "admit"), or "other-key"
//
// The session key is HMAC(shared key, TAG " " N " " CHALLENGE " " CHALLENGE2), and signs all later messages.
// TAG is a public hash of the launch's identity and the port, so a connection that is relayed from another
// port fails. SOURCE says where the key came from, for error messages.
//
// A rank with the wrong key looks the same as an attacker. So a mismatch is reported at once, but both sides
// keep waiting for a peer with the right key.

#include <functional>
#include <map>

#include "selftest/cluster/shared_key.h"
#include "selftest/cluster/signed_connection.h"

namespace gpuready::selftest {

struct Rendezvous {
  const LaunchInfo& launch;
  // With the source `none`, no rank is admitted, and the rendezvous ends when all have been told why.
  SharedKey key;
  os::Seconds timeout;
  // Called with the reason, for the first peer of this launch that has another key.
  std::function<void(const std::string&)> on_key_mismatch;
};

struct RendezvousResult {
  std::map<int, SignedConnection> members;    // by rank
  std::map<int, std::string> key_mismatches;  // by the rank that the client claimed
  int refused = 0;                            // connections that were refused for other reasons
  std::string host;                           // where rank 0 listened
  int port = 0;
};

// Rank 0's side; `host` is its host name. Returns when all ranks have joined, or at the timeout.
Result<RendezvousResult> admit_ranks(const Rendezvous& rendezvous, const std::string& host);
// The other ranks' side. The error says what each address answered.
Result<SignedConnection> join_rank_zero(const Rendezvous& rendezvous);

}  // namespace gpuready::selftest

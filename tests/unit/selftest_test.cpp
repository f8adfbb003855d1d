#include "selftest/cluster/hmac.h"
#include "selftest/cluster/launch.h"
#include "selftest/kernels/patterns.h"
#include "support.h"

namespace gpuready {

TEST_CASE("signatures match RFC 4231, with a short key and with one that must be hashed") {
  CHECK(selftest::hmac_sha256("Jefe", "what do ya want for nothing?") ==
        "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
  CHECK(selftest::hmac_sha256(std::string(131, '\xAA'),
                              "Test Using Larger Than Block-Size Key - Hash Key First") ==
        "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
}

TEST_CASE("a shortened or empty signature does not match") {
  CHECK(selftest::is_same_signature("5bdc", "5bdc"));
  CHECK_FALSE(selftest::is_same_signature("5bdd", "5bdc"));
  CHECK_FALSE(selftest::is_same_signature("5b", "5bdc"));
  CHECK_FALSE(selftest::is_same_signature("", "5bdc"));
}

TEST_CASE("Slurm's host lists are expanded") {
  CHECK(selftest::expand_host_list("a[08-10,7],b") == Strings{"a08", "a09", "a10", "a7", "b"});
  CHECK(selftest::expand_host_list("r[1-2]n[1,3]-ib") == Strings{"r1n1-ib", "r1n3-ib", "r2n1-ib", "r2n3-ib"});
  CHECK(selftest::expand_host_list("").empty());
  CHECK(selftest::expand_host_list("a[x]").empty());
}

TEST_CASE("a tie between two 16-bit numbers goes to the even one") {
  CHECK(selftest::kernels::to_half(128, 7, true) == 0x3F80);
  CHECK(selftest::kernels::to_half(-128, 7, false) == 0xBC00);
  CHECK(selftest::kernels::to_half(257, 8, true) == 0x3F80);
  CHECK(selftest::kernels::to_half(259, 8, true) == 0x3F82);
  CHECK(selftest::kernels::to_half(1, 14, false) == 0x0400);
}

}  // namespace gpuready

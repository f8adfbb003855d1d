#include "support.h"
#include "util/paths.h"
#include "util/unicode.h"

namespace gpuready {

TEST_CASE("lines end in LF, CRLF or CR") {
  CHECK(lines("a\nb\r\nc\rd") == std::vector<std::string_view>{"a", "b", "c", "d"});
}

TEST_CASE("text is decoded as its byte-order mark says") {
  using namespace std::string_literals;
  CHECK(decode_text("\xEF\xBB\xBFok") == "ok");
  CHECK(decode_text("\xFF\xFEo\0\xE5\x65"s) == "o日");
  CHECK(decode_text("\xFE\xFF\0o\xD8\x3D\xDE\x00"s) == "o😀");
  CHECK(decode_text("\xFF\xFE\0\xDCo\0k\0"s) == "\uFFFDok");
  CHECK(decode_text("o\0k\0"s) == "o\0k\0"s);
}

TEST_CASE("a character may be cut in two") {
  TextConverter converter = TextConverter::open("CP932").value();
  CHECK(converter.convert("a\x93") == "a");
  CHECK(converter.convert("\xFA!") == "日!");
}

TEST_CASE("outside text cannot drive a terminal") {
  CHECK(printable("a\x1B[2Jb\n") == "a\\x1b[2Jb\\x0a");
  CHECK(printable("日本\xFF\xC2\x9B") == "日本\\xff\\xc2\\x9b");
  CHECK(display_width("a日") == 3);
  CHECK(display_width("e\u0301") == 1);
  CHECK(display_width("か\u3099") == 2);
  CHECK(display_width("\u26A1") == 2);
}

TEST_CASE("words are quoted for the shell only when they need it") {
  CHECK(shell_quote("torch==2.7.1") == "torch==2.7.1");
  CHECK(shell_quote("torch>=2") == "'torch>=2'");
  CHECK(shell_quote("it's $HOME") == "'it'\\''s $HOME'");
  CHECK(shell_quote("") == "''");
}

TEST_CASE("credentials are removed from URLs") {
  CHECK(without_credentials("see https://me:p@ss@host/simple?token=1 now") == "see https://host/simple now");
  CHECK(without_credentials("git+https://host/repo@v1") == "git+https://host/repo@v1");
}

TEST_CASE("paths") {
  CHECK(normal_path("/a/./b/../../../c//d/") == "/c/d");
  CHECK(is_under("/a/b", "/a"));
  CHECK_FALSE(is_under("/ab", "/a"));
  CHECK(matches_pattern("lib*.so.?", "libx.so.1"));
  CHECK_FALSE(matches_pattern("lib*.so", "libx.so.1"));
}

}  // namespace gpuready

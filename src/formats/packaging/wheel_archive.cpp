// Reads a zip file without zip64. The offsets are those of the central directory header ("PK\1\2"), the local
// file header and the end record ("PK\5\6") in PKWARE's APPNOTE.TXT.
#include "formats/packaging/wheel_archive.h"

#define ZLIB_CONST
#include <zlib.h>

#include "util/byte_source.h"
#include "util/message.h"

namespace gpuready::formats {
namespace {

Result<std::string> inflate_member(std::string_view compressed, std::uint32_t size) {
  constexpr std::uint64_t k_largest_member = 512U << 20;
  constexpr std::uint64_t k_max_deflate_ratio = 1032;
  if (size > k_largest_member) {
    return fail("a file in the archive is larger than {size}", format_bytes(k_largest_member));
  }
  if (size > k_max_deflate_ratio * compressed.size()) {
    return fail("the archive is corrupt");
  }
  std::string content(size, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
  stream.avail_in = static_cast<uInt>(compressed.size());
  stream.next_out = reinterpret_cast<Bytef*>(content.data());
  stream.avail_out = size;
  const bool complete =
      inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
  inflateEnd(&stream);
  if (!complete || stream.avail_out > 0) {
    return fail("the archive is corrupt");
  }
  return content;
}

}  // namespace

Result<std::string> extract_zip_member(std::string_view zip, std::string_view suffix) {
  const std::size_t directory_end = zip.rfind("PK\5\6");
  std::uint64_t at = value_at<std::uint32_t>(zip, directory_end + 16);
  while (directory_end != std::string_view::npos && at + 46 < zip.size() && zip.substr(at, 4) == "PK\1\2") {
    const auto name_length = value_at<std::uint16_t>(zip, at + 28);
    if (zip.substr(at + 46, name_length).ends_with(suffix)) {
      const std::uint64_t local = value_at<std::uint32_t>(zip, at + 42);
      const std::uint64_t start =
          local + 30 + value_at<std::uint16_t>(zip, local + 26) + value_at<std::uint16_t>(zip, local + 28);
      const std::string_view compressed =
          zip.substr(std::min(start, zip.size()), value_at<std::uint32_t>(zip, at + 20));
      const bool stored = value_at<std::uint16_t>(zip, at + 10) == 0;
      auto content = stored ? std::string(compressed)
                            : inflate_member(compressed, value_at<std::uint32_t>(zip, at + 24));
      if (content && crc32_z(0, reinterpret_cast<const Bytef*>(content->data()), content->size()) !=
                         value_at<std::uint32_t>(zip, at + 16)) {
        return fail("the archive is corrupt");
      }
      return content;
    }
    at += 46 + name_length + value_at<std::uint16_t>(zip, at + 30) + value_at<std::uint16_t>(zip, at + 32);
  }
  return fail("the archive holds no {name}", suffix);
}

}  // namespace gpuready::formats

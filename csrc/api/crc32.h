// The checksum of zlib, which the library cannot ask its users to link.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmfast {

uint32_t crc32(const char* bytes, size_t size);

}  // namespace shmfast

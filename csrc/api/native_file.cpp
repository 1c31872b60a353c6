#include "api/native_file.h"

#include <algorithm>
#include <tuple>

#include "api/crc32.h"

namespace shmfast {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(NativeHeader) == 24);

constexpr std::string_view kMagic = "\x89SHMFAST";
constexpr uint32_t kVersion = 3;
// The largest network, of 24 blocks with 4 layers each, takes 51 MB in 1,900 records, and
// each level of the widest linear model 27 MB.
constexpr uint64_t kMaxSize = 128 << 20;
constexpr size_t kFirstRead = 1 << 20;
constexpr size_t kMaxRecords = 10000;
constexpr size_t kAlignment = 8;

Error truncated() { return Error(SHMFAST_ERROR_FORMAT, "the export is truncated"); }

NativeHeader read_header(const NativeFile::Source& read) {
  NativeHeader header{};
  const size_t size = read(&header, sizeof header);
  if (kMagic.compare(0, size, header.magic, std::min(size, kMagic.size())) != 0) {
    throw Error(SHMFAST_ERROR_FORMAT,
                "this is not a native export; `shmfast export --format native` makes one");
  }
  if (size < sizeof header) throw truncated();
  if (header.version > kVersion) {
    throw Error(SHMFAST_ERROR_VERSION, "the export has format version " +
                                           std::to_string(header.version) +
                                           ", and this libshmfast reads up to " +
                                           std::to_string(kVersion) + "; upgrade libshmfast");
  }
  if (header.version == 0 || header.size > kMaxSize) throw damaged("its header is impossible");
  return header;
}

// Takes `size` bytes, and their padding, from the front of `rest`.
std::string_view take(std::string_view& rest, size_t size) {
  const size_t padded = (size + kAlignment - 1) / kAlignment * kAlignment;
  if (padded > rest.size()) throw damaged("a record runs past its end");
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(padded);
  return taken;
}

}  // namespace

NativeFile::NativeFile(const Source& read) {
  const NativeHeader header = read_header(read);
  version_ = header.version;
  // The memory grows with what is really there, whatever the header claims.
  size_t size = 0;
  for (size_t room = 0; size == room && room <= header.size;) {
    room = std::min<size_t>(std::max(4 * room, kFirstRead), header.size + 1);
    char* larger = static_cast<char*>(std::realloc(bytes_.get(), room));
    if (!larger) throw std::bad_alloc();
    std::ignore = bytes_.release();
    bytes_.reset(larger);
    size += read(larger + size, room - size);
  }
  if (size < header.size) throw truncated();
  if (size > header.size) throw damaged("it is longer than its header says");
  if (crc32(bytes_.get(), size) != header.checksum) throw damaged("its checksum does not match");
  index({bytes_.get(), size});
}

void NativeFile::index(std::string_view rest) {
  while (!rest.empty()) {
    uint32_t sizes[2];
    std::memcpy(sizes, take(rest, sizeof sizes).data(), sizeof sizes);
    const std::string_view name = take(rest, sizes[0]), data = take(rest, sizes[1]);
    if (!records_.emplace(name, data).second) throw damaged("two records have one name");
    if (records_.size() > kMaxRecords) throw damaged("it has too many records");
  }
}

std::string_view NativeFile::record(const std::string& name) const {
  const auto found = records_.find(name);
  return found == records_.end() ? std::string_view() : found->second;
}

std::vector<std::string> NativeFile::strings(const std::string& name, size_t fewest,
                                             size_t most) const {
  std::vector<std::string> strings;
  for (std::string_view rest = record(name); !rest.empty();) {
    const size_t end = rest.find('\0');
    if (end == rest.npos) throw damaged("'" + name + "' ends within a string");
    if (strings.size() == most) throw damaged("'" + name + "' has too many values");
    strings.emplace_back(rest.substr(0, end));
    rest.remove_prefix(end + 1);
  }
  return strings.size() < fewest ? counted(name, std::move(strings), fewest) : strings;
}

FoldedWeights NativeFile::weights() const {
  constexpr std::string_view kPrefix = "weights.";
  FoldedWeights weights;
  for (const auto& [name, data] : records_) {
    if (name.substr(0, kPrefix.size()) != kPrefix) continue;
    weights[std::string(name.substr(kPrefix.size()))] = {
        reinterpret_cast<const float*>(data.data()), data.size() / sizeof(float)};
  }
  return weights;
}

NativeFile::Source reader_of(std::string_view bytes) {
  return [bytes](void* to, size_t size) mutable {
    size = bytes.copy(static_cast<char*>(to), size);
    bytes.remove_prefix(size);
    return size;
  };
}

}  // namespace shmfast

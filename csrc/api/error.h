// A failure that knows its code in the C API.
#pragma once

#include <stdexcept>
#include <string>

#include "api/shmfast.h"

namespace shmfast {

struct Error : std::runtime_error {
  Error(shmfast_status status, const std::string& message)
      : std::runtime_error(message), status(status) {}
  shmfast_status status;
};

inline Error damaged(const std::string& problem) {
  return Error(SHMFAST_ERROR_FORMAT, "the export is damaged: " + problem);
}

}  // namespace shmfast

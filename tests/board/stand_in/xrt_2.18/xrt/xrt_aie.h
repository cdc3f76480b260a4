// Declares the calls that XRT 2.18 has and Debian's 2.13 lacks, for the stand-in to define.
#pragma once

#include <xrt/xrt_device.h>
#include <xrt/xrt_graph.h>

namespace xrt::aie {

struct bo : xrt::bo {
  struct async_handle {
    void wait();
    std::string port;
    size_t end;  // of this transfer, among all the port's bytes
  };

  using xrt::bo::bo;
  void sync(const std::string& port, xclBOSyncDirection direction, size_t bytes, size_t offset);
  async_handle async(const std::string& port, xclBOSyncDirection direction, size_t bytes,
                     size_t offset);
};

}  // namespace xrt::aie

// XRT's headers, and what the installed release has.
#pragma once

#include <xrt/xrt_aie.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_graph.h>
#include <xrt/xrt_kernel.h>

#if __has_include(<xrt/detail/version.h>)
#include <xrt/detail/version.h>
#else
#include <version.h>  // before 2.19
#endif

#define MUSIC_XRT_HAS_ASYNC_GMIO (XRT_VERSION_CODE >= XRT_VERSION(2, 14))

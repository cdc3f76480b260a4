# Built only when the tests ask for the target xrt_stand_in.

set(design ${PROJECT_SOURCE_DIR}/aie_design)

# Takes the place of XRT's library, under the same file name.
add_library(xrt_library_stand_in SHARED
  device.cpp xrt.cpp ${design}/movers/feed.cpp ${design}/movers/drain.cpp)
target_include_directories(xrt_library_stand_in PRIVATE xrt_2.18 ${design}/movers/host_headers)
target_compile_options(xrt_library_stand_in PRIVATE -Wno-unknown-pragmas)
target_link_libraries(xrt_library_stand_in PRIVATE aie_emulated_design aie_xrt_headers)
set_target_properties(xrt_library_stand_in PROPERTIES
                      OUTPUT_NAME xrt_coreutil SOVERSION 2 UNITY_BUILD ON)

# The back end as it is built for a release that has asynchronous GMIO.
pybind11_add_module(xrt_stand_in MODULE NO_EXTRAS ${AIEMUSIC_BOARD_SOURCES})
target_include_directories(xrt_stand_in PRIVATE xrt_2.18)
target_link_libraries(xrt_stand_in PRIVATE aie_board_bindings aie_xrt_headers xrt_library_stand_in)
set_target_properties(xrt_stand_in PROPERTIES OUTPUT_NAME _xrt UNITY_BUILD ON)

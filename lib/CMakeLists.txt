find_package(hwy 1.0.3 CONFIG QUIET)
if(NOT hwy_FOUND)
  message(FATAL_ERROR "Highway 1.0.3 or later is needed; on Debian, install libhwy-dev")
endif()
find_package(Threads REQUIRED)

# Or GCC copies structs of vectors in 16-byte pieces, and the next load of each one stalls.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mmove-max=512 AIEMUSIC_HAS_MOVE_MAX)

# What the kernels share, with the flags that they all need.
add_library(aiemusic_common STATIC common/matrix.cc)
target_include_directories(aiemusic_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(aiemusic_common PUBLIC hwy::hwy)
target_compile_options(aiemusic_common PUBLIC -fno-math-errno -fcx-limited-range
                       -Wno-psabi "$<$<BOOL:${AIEMUSIC_HAS_MOVE_MAX}>:-mmove-max=512;-mstore-max=512>")

# Builds the module _NAME from SOURCES and bindings/NAME.cc, with OPTIONS for the compiler. Some
# kernels read one kind of number or struct as another, hence the aliasing.
function(aiemusic_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS")
  aiemusic_add_module(_${name} ${PROJECT_SOURCE_DIR}/python/aiemusic/bindings/${name}.cc ${arg_SOURCES})
  target_link_libraries(_${name} PRIVATE aiemusic_common)
  target_compile_options(_${name} PRIVATE -fno-strict-aliasing ${arg_OPTIONS})
endfunction()

# Each other folder builds a native module of its own.
file(GLOB modules CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# The emulation, the benches and the broken graphs under the sanitizers. conftest.py builds this.
cmake_minimum_required(VERSION 3.20)
project(aie_tests LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(design ${PROJECT_SOURCE_DIR}/../../../aie_design)
file(GLOB emulation CONFIGURE_DEPENDS ${design}/emulation/src/*.cpp)

# At a fixed address, since older sanitizers clash with wide address randomisation.
set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-pie -no-pie)
# These two are slow to compile, and the address sanitizer stops at the same faults.
list(APPEND sanitize -fno-sanitize=null,object-size)
add_compile_options(-Og -Wall -Wextra -Werror -ffp-contract=off ${sanitize})
add_link_options(${sanitize})
include_directories(${design} ${design}/emulation/include)
add_library(emulation OBJECT ${emulation})
set_target_properties(emulation PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
link_libraries(emulation)
add_executable(benches benches.cpp)
add_executable(broken broken.cpp refusals.cpp)
add_executable(published published.cpp)

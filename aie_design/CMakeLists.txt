# The AI Engine design under host emulation.

# Our stand-ins for AMD's adf.h and aie_api, and what runs and checks a graph.
add_library(aie_emulation STATIC
  emulation/src/adf.cpp emulation/src/allocation.cpp emulation/src/budgets.cpp
  emulation/src/core.cpp emulation/src/meter.cpp emulation/src/netlist.cpp
  emulation/src/routing.cpp emulation/src/runtime.cpp emulation/src/timing.cpp)
set_target_properties(aie_emulation PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(aie_emulation PUBLIC . emulation/include)
# Whether a multiply-accumulate is fused is the emulation's choice, not the host compiler's.
target_compile_options(aie_emulation PUBLIC -ffp-contract=off $<$<CONFIG:Release>:-O2>)

# music::EmulatedDesign: the real kernels and graph on that emulation.
add_library(aie_emulated_design STATIC emulation/design.cpp emulation/catalogue.cpp)
target_link_libraries(aie_emulated_design PUBLIC aie_emulation)

aiemusic_add_module(_aie emulation/bindings.cpp)
target_link_libraries(_aie PRIVATE aie_emulated_design)

# The Makefile builds the board's daemon. Here it is built only for the tests, when they ask.
if(EXISTS ${PROJECT_SOURCE_DIR}/tests/board/stand_in)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/board/stand_in ${PROJECT_BINARY_DIR}/stand_in
                   EXCLUDE_FROM_ALL)
endif()

aiemusic_add_module(_streams framing.cc kernels.cc trigger.cc windows.cc
                    ${PROJECT_SOURCE_DIR}/python/aiemusic/bindings/streams.cc)
target_include_directories(_streams PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(_streams PRIVATE hwy::hwy)
# With no multiply-adds fused by the compiler, a result does not depend on where a stream was cut.
target_compile_options(_streams PRIVATE -O2 -fno-math-errno -fno-strict-aliasing -ffp-contract=off
                                        -fcx-limited-range -Wno-psabi)
if(AIEMUSIC_HAS_MOVE_MAX)
  target_compile_options(_streams PRIVATE -mmove-max=512 -mstore-max=512)
endif()
set_source_files_properties(windows.cc PROPERTIES COMPILE_OPTIONS -O3)

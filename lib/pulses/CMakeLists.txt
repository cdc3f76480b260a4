aiemusic_add_module(_pulses finder.cc ${PROJECT_SOURCE_DIR}/python/aiemusic/bindings/pulses.cc)
target_include_directories(_pulses PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(_pulses PRIVATE hwy::hwy)
# Lanes are also read one by one through plain pointers.
target_compile_options(_pulses PRIVATE -O2 -fno-strict-aliasing -ffp-contract=fast -fno-math-errno
                       -fcx-limited-range -Wno-psabi)
if(AIEMUSIC_HAS_MOVE_MAX)
  target_compile_options(_pulses PRIVATE -mmove-max=512 -mstore-max=512)
endif()

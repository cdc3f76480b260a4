# With no multiply-adds fused by the compiler, a result does not depend on where a stream was cut.
aiemusic_add_kernels(streams SOURCES framing.cc kernels.cc windows.cc OPTIONS -O2 -ffp-contract=off)
set_source_files_properties(windows.cc PROPERTIES COMPILE_OPTIONS -O3)

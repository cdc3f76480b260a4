aiemusic_add_kernels(pulses SOURCES finder.cc power.cc trigger.cc OPTIONS -O2 -ffp-contract=fast)
# With no multiply-adds fused by the compiler, a result does not depend on where a stream was cut.
set_source_files_properties(power.cc trigger.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

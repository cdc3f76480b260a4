# These kernels read only vectors and complex numbers as their own parts, which strict aliasing
# allows. It spares their short loops many loads.
aiemusic_add_kernels(core SOURCES estimator.cc machine.cc ../receiver/receiver.cc
                     OPTIONS -O2 -fpeel-loops -ffp-contract=fast -fstrict-aliasing)
target_link_libraries(_core PRIVATE Threads::Threads)

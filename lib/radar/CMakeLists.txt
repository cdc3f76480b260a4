aiemusic_add_kernels(radar SOURCES cells.cc cfar.cc manifold.cc paths.cc transform.cc)

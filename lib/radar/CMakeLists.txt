aiemusic_add_module(_radar cells.cc cfar.cc map.cc transform.cc
                    ${PROJECT_SOURCE_DIR}/python/aiemusic/bindings/radar.cc)
target_include_directories(_radar PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(_radar PRIVATE hwy::hwy)
target_compile_options(_radar PRIVATE -Wno-psabi)

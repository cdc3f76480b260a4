aiemusic_add_module(_beams passes.cc run.cc weights.cc
                    ${PROJECT_SOURCE_DIR}/python/aiemusic/bindings/beams.cc)
target_include_directories(_beams PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(_beams PRIVATE hwy::hwy)
target_compile_options(_beams PRIVATE -Wno-psabi)

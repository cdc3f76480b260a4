aiemusic_add_module(_scene synthesis.cc ${PROJECT_SOURCE_DIR}/python/aiemusic/bindings/scene.cc)
target_include_directories(_scene PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(_scene PRIVATE hwy::hwy)
# With no multiply-adds fused by the compiler, a loop's vector body and its tail round alike.
target_compile_options(_scene PRIVATE -fno-math-errno -ffp-contract=off -Wno-psabi)

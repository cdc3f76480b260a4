aiemusic_add_module(_looks looks.cc ${PROJECT_SOURCE_DIR}/python/aiemusic/bindings/looks.cc)
target_include_directories(_looks PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(_looks PRIVATE hwy::hwy)
# It shares the core's lanes, and so needs the core's flags.
target_compile_options(_looks PRIVATE $<TARGET_PROPERTY:aiemusic_music,COMPILE_OPTIONS>)

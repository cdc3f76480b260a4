# `ctest` runs the suite on the build tree, a test for each folder.

enable_testing()
add_test(NAME demo COMMAND ${PROJECT_BINARY_DIR}/bin/aiemusic demo)

execute_process(COMMAND ${Python3_EXECUTABLE} -c "import hypothesis, pytest, sigmf"
                RESULT_VARIABLE lacks_test_modules OUTPUT_QUIET ERROR_QUIET)
if(lacks_test_modules AND NOT SKBUILD)
  message(STATUS "Without pytest, hypothesis and sigmf, ctest runs only the demo")
endif()
file(GLOB parts RELATIVE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/tests/*/[qt]*_*.py)
list(TRANSFORM parts REPLACE "/.*" "")
list(REMOVE_DUPLICATES parts)
foreach(part IN LISTS parts)
  add_test(NAME ${part} COMMAND ${Python3_EXECUTABLE} -m pytest -p no:cacheprovider tests/${part}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${part} PROPERTIES DISABLED $<BOOL:${lacks_test_modules}> ENVIRONMENT_MODIFICATION
    "PYTHONPATH=path_list_prepend:${AIEMUSIC_SITE};PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin;GRC_BLOCKS_PATH=set:${PROJECT_SOURCE_DIR}/grc")
endforeach()

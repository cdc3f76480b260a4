# The Python package: which interpreter, where it is installed, and how native modules join it.

# The first python3 on PATH is often pyenv's or conda's, which cannot import GNU Radio.
function(has_gnuradio result python)
  execute_process(COMMAND ${python} -c "import gnuradio.gr" RESULT_VARIABLE failed
                  OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
if(NOT Python3_EXECUTABLE)
  find_program(AIEMUSIC_GNURADIO_PYTHON python3 VALIDATOR has_gnuradio)
  if(AIEMUSIC_GNURADIO_PYTHON)
    set(Python3_EXECUTABLE ${AIEMUSIC_GNURADIO_PYTHON})
  endif()
endif()
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# A pybind11 before 2.12 builds against NumPy 2, but then gives arrays with wrong strides.
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import numpy; print(numpy.__version__, end='')"
                OUTPUT_VARIABLE numpy_version ERROR_QUIET)
set(least_pybind11 2.10)
if(numpy_version VERSION_GREATER_EQUAL 2)
  set(least_pybind11 2.12)
endif()
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import pybind11; print(pybind11.get_cmake_dir(), end='')"
                OUTPUT_VARIABLE pythons_pybind11 ERROR_QUIET)
find_package(pybind11 ${least_pybind11} CONFIG QUIET PATHS ${pythons_pybind11})
if(NOT pybind11_FOUND)
  message(FATAL_ERROR "pybind11 ${least_pybind11} or later is needed for NumPy ${numpy_version}: "
                      "${Python3_EXECUTABLE} -m pip install 'pybind11>=2.12'")
endif()

if(SKBUILD)
  set(GR_PYTHON_DIR .)
elseif(NOT GR_PYTHON_DIR)
  # Where this interpreter already looks under the prefix, else the usual place.
  execute_process(COMMAND ${Python3_EXECUTABLE} -c [[
import os, site, sys
prefix = os.path.join(sys.argv[1], "lib", "")
usual = f"{prefix}python3.{sys.version_info.minor}/site-packages"
known = [path for path in site.getsitepackages() if path.startswith(prefix)]
print(os.path.relpath([*known, usual][0], sys.argv[1]), end="")
]] ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE GR_PYTHON_DIR COMMAND_ERROR_IS_FATAL ANY)
endif()
set(AIEMUSIC_PYTHON_DIR ${GR_PYTHON_DIR}/gnuradio/aiemusic)

# An importable package in the build tree, made of links, so that edits to Python need no build.
set(AIEMUSIC_SITE ${PROJECT_BINARY_DIR}/site)
set(package ${AIEMUSIC_SITE}/gnuradio/aiemusic)
file(MAKE_DIRECTORY ${package})
file(GLOB links ${package}/*)
foreach(link IN LISTS links)
  if(IS_SYMLINK ${link} AND NOT EXISTS ${link})
    file(REMOVE ${link})
  endif()
endforeach()
file(GLOB entries CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/aiemusic/*)
list(FILTER entries EXCLUDE REGEX "/(bindings|__pycache__)$")
foreach(entry IN LISTS entries)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
configure_file(cmake/built.py.in ${package}/_built.py @ONLY)
set(SITE_FROM_BIN ../site)
configure_file(cmake/aiemusic.in bin/aiemusic @ONLY)

# Bindings hold no arithmetic, and compile a third faster at -O1. They are linked last, so that an
# inline function which they share with the other sources is taken from those.
function(aiemusic_add_module name bindings)
  pybind11_add_module(${name} MODULE NO_EXTRAS ${ARGN} ${bindings})
  set_source_files_properties(${bindings} PROPERTIES COMPILE_OPTIONS -O1)
  set_target_properties(${name} PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${AIEMUSIC_SITE}/gnuradio/aiemusic)
  install(TARGETS ${name} LIBRARY DESTINATION ${AIEMUSIC_PYTHON_DIR})
endfunction()

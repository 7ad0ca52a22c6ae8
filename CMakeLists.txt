cmake_minimum_required(VERSION 3.18)
project(edgead LANGUAGES C CXX)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB FRAME_SOURCES CONFIGURE_DEPENDS firmware_bridge/src/*.c)
pybind11_add_module(_core cpp/bindings.cpp ${FRAME_SOURCES})
target_include_directories(_core PRIVATE cpp firmware_bridge/src)
target_compile_features(_core PRIVATE cxx_std_17)
# These let loops vectorise. Unlike -ffast-math, they keep NaN, which marks a missing value.
target_compile_options(_core PRIVATE -Wall -Wextra -fopenmp-simd -fno-math-errno -fno-trapping-math)

install(TARGETS _core DESTINATION edgead)

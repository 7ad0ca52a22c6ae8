# add_subdirectory(firmware_bridge), then target_link_libraries(your_firmware PRIVATE edgead::frame)
cmake_minimum_required(VERSION 3.18)
project(edgead_frame LANGUAGES C)

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(edgead_frame STATIC ${sources})
add_library(edgead::frame ALIAS edgead_frame)
target_include_directories(edgead_frame PUBLIC src)
target_compile_features(edgead_frame PUBLIC c_std_99)

cmake_minimum_required(VERSION 3.24)
project(shaders C)

find_package(Vulkan REQUIRED COMPONENTS glslc glslangValidator)
include(../../cmake/Shadercache.cmake)

foreach(name quad.vert lit.frag)
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/shaders/${name}")
  add_custom_command(OUTPUT ${name}.spv
    COMMAND Vulkan::glslc -O -MD -MF ${name}.d "${source}" -o ${name}.spv
    DEPENDS "${source}" DEPFILE ${name}.d VERBATIM)
endforeach()

set(source "${CMAKE_CURRENT_SOURCE_DIR}/shaders/bake.comp")
add_custom_command(OUTPUT bake.comp.spv
  COMMAND Vulkan::glslangValidator -V --quiet --depfile bake.comp.d "${source}" -o bake.comp.spv
  DEPENDS "${source}" DEPFILE bake.comp.d VERBATIM)

add_custom_target(shaders ALL DEPENDS quad.vert.spv lit.frag.spv bake.comp.spv)

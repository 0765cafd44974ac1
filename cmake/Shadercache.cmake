# Routes the shader compilers that FindVulkan found through shadercache.
#
#   find_package(Vulkan REQUIRED COMPONENTS glslc)
#   include(Shadercache.cmake)
#
# The imported targets and the Vulkan_*_EXECUTABLE variables then name links in the build folder,
# each tied to the compiler that was found. Without shadercache the build stays as it is.

find_program(SHADERCACHE_EXECUTABLE shadercache DOC "The shadercache program")
mark_as_advanced(SHADERCACHE_EXECUTABLE)

function(_shadercache_route variable target)
  set(links "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/shadercache")
  set(compiler "${${variable}}")
  get_filename_component(folder "${compiler}" DIRECTORY)
  if(NOT compiler OR folder MATCHES "/CMakeFiles/shadercache$")
    return()
  endif()
  execute_process(COMMAND "${SHADERCACHE_EXECUTABLE}" shims "${links}" "${compiler}"
    RESULT_VARIABLE failed ERROR_VARIABLE reason OUTPUT_QUIET)
  if(failed)
    message(WARNING "${compiler} runs without shadercache: ${reason}")
    return()
  endif()
  get_filename_component(name "${compiler}" NAME)
  # The cache variable keeps the real compiler, for the next configure run.
  set(${variable} "${links}/${name}" PARENT_SCOPE)
  if(TARGET ${target})
    set_property(TARGET ${target} PROPERTY IMPORTED_LOCATION "${links}/${name}")
  endif()
endfunction()

if(SHADERCACHE_EXECUTABLE)
  _shadercache_route(Vulkan_GLSLC_EXECUTABLE Vulkan::glslc)
  _shadercache_route(Vulkan_GLSLANG_VALIDATOR_EXECUTABLE Vulkan::glslangValidator)
  _shadercache_route(Vulkan_dxc_EXECUTABLE Vulkan::dxc_exe)
else()
  message(STATUS "shadercache was not found, so shaders are compiled without a cache")
endif()

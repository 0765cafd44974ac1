# Routes a project's shader compilers through shadercache.
#
#   find_package(Vulkan REQUIRED COMPONENTS glslc)
#   include(Shadercache.cmake)
#
# Every variable and imported target that names glslc, glslang, dxc or slangc by its full path then
# names a stand-in in the build folder. Without shadercache the build stays as it is.
#
#   shadercache_route(MY_COMPILER My::compiler)
#
# does the same for any other variable or imported target. Without arguments it repeats the search,
# for compilers that were found after the include.

cmake_policy(PUSH)
cmake_policy(VERSION 3.14...3.25)

find_program(SHADERCACHE_EXECUTABLE shadercache DOC "The shadercache program")
mark_as_advanced(SHADERCACHE_EXECUTABLE)

# Links the entries of one folder into another, except `left_out` and what holds the build folder.
function(_shadercache_link_entries from to left_out)
  file(MAKE_DIRECTORY "${to}")
  string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${from}")
  # One bracket, as in the program `[`, would join all later names in a CMake list.
  file(GLOB names LIST_DIRECTORIES true RELATIVE "${from}" "${pattern}/[A-Za-z0-9_]*")
  foreach(name IN LISTS names)
    string(FIND "${CMAKE_BINARY_DIR}/" "${from}/${name}/" position)
    if(NOT name STREQUAL left_out AND NOT position EQUAL 0)
      file(CREATE_LINK "${from}/${name}" "${to}/${name}" RESULT ignored SYMBOLIC)
    endif()
  endforeach()
endfunction()

# Projects find programs, ../lib and ../include from the compiler's path. So its stand-in lies in a
# mirror of its folder, and that in a mirror of the folder above.
function(_shadercache_mirror folder result)
  string(SHA1 digest "${folder}")
  string(SUBSTRING "${digest}" 0 8 digest)
  set(top "${CMAKE_BINARY_DIR}/CMakeFiles/shadercache/${digest}")
  get_filename_component(real "${folder}" REALPATH)
  get_filename_component(parent "${real}" DIRECTORY)
  get_filename_component(name "${real}" NAME)
  get_property(is_made GLOBAL PROPERTY "_shadercache_${digest}")
  if(NOT is_made)
    set_property(GLOBAL PROPERTY "_shadercache_${digest}" TRUE)
    file(REMOVE_RECURSE "${top}")
    if(NOT parent STREQUAL "/")
      _shadercache_link_entries("${parent}" "${top}" "${name}")
    endif()
    _shadercache_link_entries("${real}" "${top}/${name}" "")
  endif()
  set(${result} "${top}/${name}" PARENT_SCOPE)
endfunction()

# Makes a link in the mirror of `folder` that is tied to the compiler.
function(_shadercache_tie compiler folder result)
  _shadercache_mirror("${folder}" mirror)
  get_filename_component(name "${compiler}" NAME)
  file(REMOVE "${mirror}/${name}")
  execute_process(COMMAND "${SHADERCACHE_EXECUTABLE}" shims "${mirror}" "${compiler}"
    RESULT_VARIABLE failed ERROR_VARIABLE reason OUTPUT_QUIET)
  if(failed)
    message(WARNING "${compiler} runs without shadercache: ${reason}")
    set(${result} "" PARENT_SCOPE)
  else()
    set(${result} "${mirror}/${name}" PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the stand-in for a compiler, or to the compiler if there can be none.
function(_shadercache_stand_in compiler result)
  set(${result} "${compiler}" PARENT_SCOPE)
  if(NOT IS_ABSOLUTE "${compiler}" OR NOT EXISTS "${compiler}" OR IS_DIRECTORY "${compiler}"
      OR compiler MATCHES "/CMakeFiles/shadercache/")
    return()
  endif()
  get_property(link GLOBAL PROPERTY "_shadercache_${compiler}")
  if(link)
    set(${result} "${link}" PARENT_SCOPE)
    return()
  endif()
  get_filename_component(folder "${compiler}" DIRECTORY)
  get_filename_component(real "${compiler}" REALPATH)
  get_filename_component(real_folder "${real}" DIRECTORY)
  _shadercache_tie("${compiler}" "${folder}" link)
  _shadercache_tie("${compiler}" "${real_folder}" copy)
  if(NOT link OR NOT copy)
    return()
  endif()

  # A project may resolve the link. It must then still find a program of the compiler's name
  # among the compiler's neighbours, so the link ends at a copy of shadercache.
  get_filename_component(client "${copy}" REALPATH)
  get_filename_component(client_folder "${client}" DIRECTORY)
  get_filename_component(client_name "${client}" NAME)
  get_filename_component(mirror "${copy}" DIRECTORY)
  # Unlike the other commands that copy, this one keeps the time, on which rules may depend.
  file(COPY "${client}" DESTINATION "${mirror}/.copy")
  file(RENAME "${mirror}/.copy/${client_name}" "${copy}")
  file(CREATE_LINK "${client_folder}/shadercached" "${mirror}/shadercached" SYMBOLIC)
  if(NOT link STREQUAL copy)
    file(CREATE_LINK "${copy}" "${link}" SYMBOLIC)
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${client}")
  set_property(GLOBAL PROPERTY "_shadercache_${compiler}" "${link}")
  set(${result} "${link}" PARENT_SCOPE)
endfunction()

# The names in this function start with `_shadercache`, so that they hide none of the caller's.
function(shadercache_route)
  if(NOT SHADERCACHE_EXECUTABLE)
    return()
  endif()
  set(_shadercache_names ${ARGN})
  set(_shadercache_wanted ".")
  if(ARGC EQUAL 0)
    get_directory_property(_shadercache_names IMPORTED_TARGETS)
    get_cmake_property(_shadercache_variables VARIABLES)
    list(FILTER _shadercache_variables EXCLUDE REGEX "^(CMAKE_|_shadercache|ARG[CNV])")
    list(APPEND _shadercache_names ${_shadercache_variables}
      Vulkan::glslc Vulkan::glslangValidator Vulkan::dxc_exe)
    set(_shadercache_wanted "/(glslc|glslang|glslangValidator|dxc|slangc)$")
  endif()
  foreach(_shadercache_name IN LISTS _shadercache_names)
    if(TARGET "${_shadercache_name}")
      _shadercache_route_target("${_shadercache_name}" "${_shadercache_wanted}")
    endif()
    if(DEFINED "${_shadercache_name}" AND "${${_shadercache_name}}" MATCHES "${_shadercache_wanted}")
      _shadercache_stand_in("${${_shadercache_name}}" _shadercache_link)
      # A cache variable keeps the real compiler, for the next configure run.
      set("${_shadercache_name}" "${_shadercache_link}" PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

function(_shadercache_route_target target wanted)
  get_target_property(original "${target}" ALIASED_TARGET)
  if(original)
    set(target "${original}")
  endif()
  get_target_property(type "${target}" TYPE)
  if(NOT type STREQUAL "EXECUTABLE")
    return()
  endif()
  get_property(configurations TARGET "${target}" PROPERTY IMPORTED_CONFIGURATIONS)
  list(TRANSFORM configurations TOUPPER)
  list(TRANSFORM configurations PREPEND IMPORTED_LOCATION_)
  foreach(property IN ITEMS IMPORTED_LOCATION ${configurations})
    get_property(compiler TARGET "${target}" PROPERTY ${property})
    if("${compiler}" MATCHES "${wanted}")
      _shadercache_stand_in("${compiler}" link)
      set_property(TARGET "${target}" PROPERTY ${property} "${link}")
    endif()
  endforeach()
endfunction()

cmake_policy(POP)

if(SHADERCACHE_EXECUTABLE)
  shadercache_route()
else()
  message(STATUS "shadercache was not found, so shaders are compiled without a cache")
endif()

project('shaders', meson_version: '>=0.57')

glslc = [find_program('glslc')]
# Without shadercache the build runs uncached.
shadercache = find_program('shadercache', required: false)
if shadercache.found()
  glslc = [shadercache] + glslc
endif

foreach name : ['transform.vert', 'lighting.frag']
  custom_target(
    name,
    input: '../shaders' / name,
    output: name + '.spv',
    depfile: name + '.d',
    command: [glslc, '-O', '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@'],
    build_by_default: true,
  )
endforeach

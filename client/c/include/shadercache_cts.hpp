// Puts the cache in front of the Vulkan CTS's buildProgram and assembleProgram. It needs C++17.
//
// The functions are templates over the CTS's own types, so this includes none of its headers. They
// leave the build's information alone unless they give a binary, and the CTS then compiles as before.
#ifndef SHADERCACHE_CTS_HPP
#define SHADERCACHE_CTS_HPP

#include "shadercache.h"

#include <iterator>
#include <memory>
#include <string>
#include <vector>

namespace shadercache::cts {

// It is false if the caller has to compile by itself, which also reports a bad shader.
struct Built {
    std::vector<uint32_t> words;
    bool hit = false;
    std::string log;
    uint64_t translate_micros = 0;

    explicit operator bool() const { return !words.empty(); }
};

// One client for the whole process. It starts the daemon if none runs.
inline shadercache_client *shared_client() {
    static shadercache_client *const client = shadercache_open(true);
    return client;
}

// Takes what VK_MAKE_API_VERSION gives. Any other version becomes one that the daemon refuses.
constexpr int32_t vulkan_of(uint32_t version) {
    const uint32_t variant = version >> 29, major = version >> 22 & 0x7f, minor = version >> 12 & 0x3ff;
    if (major != 1 || (version & 0xfff) != 0) return -1;
    if (variant == 1 && minor == 0) return SHADERCACHE_VULKAN_SC_1_0;
    return variant == 0 && minor <= SHADERCACHE_VULKAN_1_4 ? static_cast<int32_t>(minor) : -1;
}

// Takes a SpirvValidatorOptions. A rule that this header does not know makes the call invalid.
template <class Options> uint32_t flags_of(const Options &options) {
    constexpr uint32_t unknown = 1u << 30;
    uint32_t flags = options.supports_VK_KHR_spirv_1_4 ? uint32_t{SHADERCACHE_KHR_SPIRV_1_4} : 0u;
    const auto layout = options.blockLayout;
    if (layout == Options::kNoneBlockLayout) flags |= SHADERCACHE_SKIP_BLOCK_LAYOUT;
    else if (layout == Options::kRelaxedBlockLayout) flags |= SHADERCACHE_ALLOW_RELAXED_OFFSETS;
    else if (layout == Options::kUniformStandardLayout) flags |= SHADERCACHE_ALLOW_STD430_UBOS;
    else if (layout == Options::kScalarBlockLayout) flags |= SHADERCACHE_ALLOW_SCALAR_OFFSETS;
    else if (layout != Options::kDefaultBlockLayout) flags |= unknown;

    uint32_t left = options.flags;
    const auto translate = [&](uint32_t theirs, uint32_t ours) {
        if (left & theirs) flags |= ours;
        left &= ~theirs;
    };
    translate(Options::FLAG_SPIRV_VALIDATOR_WORKGROUP_SCALAR_BLOCK_LAYOUT,
              SHADERCACHE_ALLOW_WORKGROUP_SCALAR_OFFSETS);
    translate(Options::FLAG_SPIRV_VALIDATOR_ALLOW_NON_CONST_OFFSETS, SHADERCACHE_ALLOW_NON_CONST_OFFSETS);
    translate(Options::FLAG_SPIRV_VALIDATOR_ALLOW_LOCALSIZEID, SHADERCACHE_KHR_MAINTENANCE_4);
    translate(Options::FLAG_SPIRV_VALIDATOR_ALLOW_NON_32_BIT_BITWISE, SHADERCACHE_KHR_MAINTENANCE_9);
    return left == 0 ? flags : flags | unknown;
}

// What GLSL, HLSL and assembly have in common.
template <class BuildOptions, class CommandLine>
shadercache_shader shader_of(const std::string &source, const BuildOptions &options,
                             const CommandLine &command_line) {
    const auto validation = options.getSpirvValidatorOptions();
    shadercache_shader shader = {};
    shader.source = source.data();
    shader.source_size = source.size();
    shader.spirv = static_cast<int32_t>(options.targetVersion);
    shader.vulkan = vulkan_of(validation.vulkanVersion);
    shader.flags = flags_of(validation);
    shader.recipe = command_line.getOptimizationRecipe();
    shader.validate = command_line.isSpirvValidationEnabled();
    return shader;
}

inline Built send(shadercache_client *client, const shadercache_shader &shader) {
    const std::unique_ptr<shadercache_reply, void (*)(shadercache_reply *)> reply(
        shadercache_build(client, &shader), shadercache_free);
    if (reply->verdict != SHADERCACHE_OK) return {};
    const auto *words = static_cast<const uint32_t *>(reply->data);
    return {{words, words + reply->size / sizeof *words}, reply->hit, reply->log, reply->translate_micros};
}

// For buildProgram: a GlslSource or an HlslSource, a glu::ShaderProgramInfo and a tcu::CommandLine.
template <class Source, class Info, class CommandLine>
Built build(const Source &program, Info *info, const CommandLine &command_line,
            shadercache_client *client = shared_client()) {
    size_t stage = 0, sources = 0;
    for (size_t at = 0; at < std::size(program.sources); ++at) {
        sources += program.sources[at].size();
        if (!program.sources[at].empty()) stage = at;
    }
    if (sources != 1) return {};
    const std::string &source = program.sources[stage].front();
    shadercache_shader shader = shader_of(source, program.buildOptions, command_line);
    // The CTS numbers its languages, stages and build flags as shadercache.h does.
    shader.language = static_cast<int32_t>(Source::shaderLanguage);
    shader.stage = static_cast<int32_t>(stage);
    shader.flags |= program.buildOptions.flags;
    shader.strip = true;
    Built built = send(client, shader);
    if (!built) return built;

    auto &stage_info = info->shaders.emplace_back();
    stage_info.type = static_cast<decltype(stage_info.type)>(stage);
    stage_info.source = source;
    stage_info.infoLog = built.log;
    stage_info.compileOk = true;
    stage_info.compileTimeUs = built.translate_micros;
    info->program.linkOk = true;
    return built;
}

// For assembleProgram: a SpirVAsmSource, a SpirVProgramInfo and a tcu::CommandLine.
template <class Source, class Info, class CommandLine>
Built assemble(const Source &program, Info *info, const CommandLine &command_line,
               shadercache_client *client = shared_client()) {
    shadercache_shader shader = shader_of(program.source, program.buildOptions, command_line);
    shader.language = SHADERCACHE_SPIRV_ASSEMBLY;
    if (!command_line.isSpirvOptimizationEnabled()) shader.recipe = SHADERCACHE_RECIPE_NONE;
    Built built = send(client, shader);
    if (!built) return built;

    info->source = program.source;
    info->infoLog = built.log;
    info->compileOk = true;
    info->compileTimeUs = built.translate_micros;
    return built;
}

} // namespace shadercache::cts

#endif

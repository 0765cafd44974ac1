// What shadercache_cts.hpp needs of a harness's types. The Vulkan CTS has members of these names.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

constexpr uint32_t api_version(uint32_t variant, uint32_t minor) { return variant << 29 | 1u << 22 | minor << 12; }

struct Validation {
    enum Layout { kDefaultBlockLayout, kNoneBlockLayout, kRelaxedBlockLayout, kUniformStandardLayout, kScalarBlockLayout };
    enum {
        FLAG_SPIRV_VALIDATOR_WORKGROUP_SCALAR_BLOCK_LAYOUT = 1,
        FLAG_SPIRV_VALIDATOR_ALLOW_LOCALSIZEID = 2,
        FLAG_SPIRV_VALIDATOR_ALLOW_NON_CONST_OFFSETS = 4,
        FLAG_SPIRV_VALIDATOR_ALLOW_NON_32_BIT_BITWISE = 8
    };
    uint32_t vulkanVersion = api_version(0, 0);
    Layout blockLayout = kDefaultBlockLayout;
    bool supports_VK_KHR_spirv_1_4 = false;
    uint32_t flags = 0;
};

// Those of assembly have no build flags.
struct AssemblyOptions {
    int targetVersion = 0;
    Validation validation;

    Validation getSpirvValidatorOptions() const { return validation; }
};

struct ShaderOptions : AssemblyOptions {
    uint32_t flags = 0;
};

struct GlslSource {
    static constexpr int shaderLanguage = 0;
    std::vector<std::string> sources[14];
    ShaderOptions buildOptions;
};

struct AssemblySource {
    std::string source;
    AssemblyOptions buildOptions;
};

struct StageInfo {
    int type = 0;
    std::string source, infoLog;
    bool compileOk = false;
    uint64_t compileTimeUs = 0;
};

struct ProgramInfo {
    struct {
        bool linkOk = false;
    } program;
    std::vector<StageInfo> shaders;
};

struct CommandLine {
    int recipe = 0;
    bool optimizes_assembly = false;

    int getOptimizationRecipe() const { return recipe; }
    bool isSpirvOptimizationEnabled() const { return optimizes_assembly; }
    bool isSpirvValidationEnabled() const { return true; }
};

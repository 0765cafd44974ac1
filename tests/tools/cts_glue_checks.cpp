// Each of the CTS's options reaches the tools through shadercache_cts.hpp.
#include "../../examples/vulkan-harness/cts_types.hpp"

#include <shadercache_cts.hpp>

#include <cstdio>
#include <cstdlib>

#define REQUIRE(condition) ((condition) ? void() : (puts(#condition), exit(1)))

using namespace shadercache::cts;

static AssemblySource compute(const std::string &mode, const std::string &code, int spirv, uint32_t vulkan) {
    AssemblySource program;
    program.source = "OpCapability Shader\nOpCapability Int64\nOpMemoryModel Logical GLSL450\n"
                     "OpEntryPoint GLCompute %main \"main\"\n" + mode + "\n%void = OpTypeVoid\n"
                     "%fn = OpTypeFunction %void\n%uint = OpTypeInt 32 0\n%one = OpConstant %uint 1\n"
                     "%long = OpTypeInt 64 0\n%big = OpConstant %long 1\n"
                     "%main = OpFunction %void None %fn\n%start = OpLabel\n" + code + "\nOpReturn\nOpFunctionEnd\n";
    program.buildOptions.targetVersion = spirv;
    program.buildOptions.validation.vulkanVersion = vulkan;
    return program;
}

static bool assembles(AssemblySource program, uint32_t flags) {
    StageInfo info;
    program.buildOptions.validation.flags = flags;
    const bool is_built = bool(assemble(program, &info, CommandLine()));
    REQUIRE(info.compileOk == is_built && info.source.empty() != is_built);
    return is_built;
}

int main() {
    const std::string size = "OpExecutionMode %main LocalSize 1 1 1";
    // Vulkan SC 1.0 has the rules of Vulkan 1.2, although its minor version is 0.
    REQUIRE(assembles(compute(size, "", 5, api_version(1, 0)), 0));
    REQUIRE(!assembles(compute(size, "", 5, api_version(0, 0)), 0));
    REQUIRE(!assembles(compute(size, "", 0, api_version(0, 5)), 0));
    REQUIRE(!assembles(compute(size, "", 0, api_version(0, 0)), 1 << 10));

    const auto by_id = compute("OpExecutionModeId %main LocalSizeId %one %one %one", "", 5, api_version(0, 2));
    REQUIRE(!assembles(by_id, 0) && assembles(by_id, Validation::FLAG_SPIRV_VALIDATOR_ALLOW_LOCALSIZEID));
    const auto wide = compute(size, "%count = OpBitCount %uint %big", 0, api_version(0, 0));
    REQUIRE(!assembles(wide, 0) && assembles(wide, Validation::FLAG_SPIRV_VALIDATOR_ALLOW_NON_32_BIT_BITWISE));

    StageInfo assembly_info;
    const auto words = [&](CommandLine line) {
        return assemble(compute(size, "", 0, api_version(0, 0)), &assembly_info, line).words.size();
    };
    REQUIRE(words({1, false}) == words({0, false}) && words({1, true}) < words({0, false}));

    GlslSource program;
    ProgramInfo info;
    program.sources[SHADERCACHE_COMPUTE].push_back(
        "#version 450\n#extension GL_EXT_scalar_block_layout : require\n"
        "layout(scalar, binding = 0) buffer B { vec3 a[2]; };\nvoid main() { a[1] = a[0]; }\n");
    REQUIRE(!build(program, &info, CommandLine()) && info.shaders.empty());
    program.buildOptions.validation.blockLayout = Validation::kScalarBlockLayout;
    REQUIRE(!build(program, &info, CommandLine()).hit && build(program, &info, CommandLine()).hit);
    REQUIRE(info.program.linkOk && info.shaders.at(0).type == SHADERCACHE_COMPUTE);
    program.sources[SHADERCACHE_VERTEX] = program.sources[SHADERCACHE_COMPUTE];
    REQUIRE(!build(program, &info, CommandLine()));
    puts("done");
}

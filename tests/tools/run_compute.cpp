// run_compute FILE COUNT: runs a compute shader on the software Vulkan driver, and prints its numbers.
#include "../../examples/vulkan-harness/device.hpp"

#include <fstream>
#include <iostream>

int main(int count, char **arguments) {
    if (count != 3) return 2;
    std::ifstream file(arguments[1], std::ios::binary);
    std::vector<uint32_t> spirv;
    for (uint32_t word = 0; file.read(reinterpret_cast<char *>(&word), sizeof word);) spirv.push_back(word);
    for (uint32_t number : Device().run(spirv, std::stoul(arguments[2]))) std::cout << number << '\n';
}

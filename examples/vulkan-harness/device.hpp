// The least Vulkan that runs a compute shader on one storage buffer.
#pragma once

#include <vulkan/vulkan.h>

#include <cstdint>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

inline void check(VkResult result, const char *call) {
    if (result < 0) throw std::runtime_error(std::string(call) + " failed: " + std::to_string(result));
}

#define CHECK(call) check(call, #call)

// Destroys what was made, the newest first.
class Scope {
  public:
    Scope() = default;
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope() {
        for (auto undo = undos.rbegin(); undo != undos.rend(); ++undo) (*undo)();
    }

    void defer(std::function<void()> undo) { undos.push_back(std::move(undo)); }

    template <class Info, class Handle>
    Handle make(VkDevice device, const Info &info,
                VkResult (*create)(VkDevice, const Info *, const VkAllocationCallbacks *, Handle *),
                void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks *)) {
        Handle handle;
        CHECK(create(device, &info, nullptr, &handle));
        defer([=] { destroy(device, handle, nullptr); });
        return handle;
    }

  private:
    std::vector<std::function<void()>> undos;
};

// The software device, such as Mesa's lavapipe. Any thread may use it.
class Device {
  public:
    Device() {
        VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .apiVersion = VK_API_VERSION_1_1};
        VkInstanceCreateInfo instance_info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                           .pApplicationInfo = &application};
        VkInstance instance;
        CHECK(vkCreateInstance(&instance_info, nullptr, &instance));
        lasting.defer([=] { vkDestroyInstance(instance, nullptr); });

        float priority = 1;
        VkDeviceQueueCreateInfo queue_info{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueCount = 1,
                                           .pQueuePriorities = &priority};
        VkDeviceCreateInfo device_info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                       .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &queue_info};
        CHECK(vkCreateDevice(software_device(instance), &device_info, nullptr, &device));
        lasting.defer([this] { vkDestroyDevice(device, nullptr); });
        vkGetDeviceQueue(device, 0, 0, &queue);

        VkDescriptorSetLayoutBinding binding{0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                             VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
        VkDescriptorSetLayoutCreateInfo set_info{
            .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
            .bindingCount = 1,
            .pBindings = &binding};
        set_layout = lasting.make(device, set_info, vkCreateDescriptorSetLayout,
                                  vkDestroyDescriptorSetLayout);
        VkPipelineLayoutCreateInfo layout_info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .setLayoutCount = 1,
                                               .pSetLayouts = &set_layout};
        layout = lasting.make(device, layout_info, vkCreatePipelineLayout, vkDestroyPipelineLayout);
    }

    // Runs one work group, and returns the `count` numbers of the buffer at binding 0.
    std::vector<uint32_t> run(const std::vector<uint32_t> &spirv, size_t count) {
        Scope scope;
        auto [buffer, numbers] = mapped_buffer(scope, count * sizeof(uint32_t));
        dispatch(scope, pipeline(scope, spirv), descriptor_set(scope, buffer));
        return {numbers, numbers + count};
    }

  private:
    static VkPhysicalDevice software_device(VkInstance instance) {
        uint32_t count = 0;
        CHECK(vkEnumeratePhysicalDevices(instance, &count, nullptr));
        std::vector<VkPhysicalDevice> candidates(count);
        CHECK(vkEnumeratePhysicalDevices(instance, &count, candidates.data()));
        for (VkPhysicalDevice candidate : candidates) {
            VkPhysicalDeviceProperties properties;
            vkGetPhysicalDeviceProperties(candidate, &properties);
            if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) return candidate;
        }
        throw std::runtime_error("no software Vulkan device: install Mesa's Vulkan drivers");
    }

    // A software device's first memory type is host-visible and coherent.
    std::pair<VkBuffer, uint32_t *> mapped_buffer(Scope &scope, VkDeviceSize size) {
        VkBufferCreateInfo buffer_info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                       .size = size,
                                       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
        VkBuffer buffer = scope.make(device, buffer_info, vkCreateBuffer, vkDestroyBuffer);
        VkMemoryRequirements needs;
        vkGetBufferMemoryRequirements(device, buffer, &needs);
        VkMemoryAllocateInfo memory_info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                         .allocationSize = needs.size};
        VkDeviceMemory memory = scope.make(device, memory_info, vkAllocateMemory, vkFreeMemory);
        CHECK(vkBindBufferMemory(device, buffer, memory, 0));
        void *mapped;
        CHECK(vkMapMemory(device, memory, 0, size, 0, &mapped));
        return {buffer, static_cast<uint32_t *>(mapped)};
    }

    VkPipeline pipeline(Scope &scope, const std::vector<uint32_t> &spirv) {
        VkShaderModuleCreateInfo module_info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                             .codeSize = spirv.size() * sizeof(uint32_t),
                                             .pCode = spirv.data()};
        VkComputePipelineCreateInfo info{
            .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
            .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                      .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                      .module = scope.make(device, module_info, vkCreateShaderModule,
                                           vkDestroyShaderModule),
                      .pName = "main"},
            .layout = layout};
        VkPipeline made;
        CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, nullptr, &made));
        scope.defer([this, made] { vkDestroyPipeline(device, made, nullptr); });
        return made;
    }

    VkDescriptorSet descriptor_set(Scope &scope, VkBuffer buffer) {
        VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
        VkDescriptorPoolCreateInfo pool_info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = 1,
                                             .poolSizeCount = 1,
                                             .pPoolSizes = &size};
        VkDescriptorSetAllocateInfo set_info{
            .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
            .descriptorPool =
                scope.make(device, pool_info, vkCreateDescriptorPool, vkDestroyDescriptorPool),
            .descriptorSetCount = 1,
            .pSetLayouts = &set_layout};
        VkDescriptorSet set;
        CHECK(vkAllocateDescriptorSets(device, &set_info, &set));
        VkDescriptorBufferInfo whole{buffer, 0, VK_WHOLE_SIZE};
        VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = set,
                                   .descriptorCount = 1,
                                   .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                   .pBufferInfo = &whole};
        vkUpdateDescriptorSets(device, 1, &write, 0, nullptr);
        return set;
    }

    void dispatch(Scope &scope, VkPipeline compute, VkDescriptorSet set) {
        VkCommandPoolCreateInfo pool_info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
        VkCommandBufferAllocateInfo commands_info{
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
            .commandPool = scope.make(device, pool_info, vkCreateCommandPool, vkDestroyCommandPool),
            .commandBufferCount = 1};
        VkCommandBuffer commands;
        CHECK(vkAllocateCommandBuffers(device, &commands_info, &commands));
        VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
        CHECK(vkBeginCommandBuffer(commands, &begin));
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, compute);
        vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, nullptr);
        vkCmdDispatch(commands, 1, 1, 1);
        VkMemoryBarrier to_host{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT,
                                VK_ACCESS_HOST_READ_BIT};
        vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT,
                             0, 1, &to_host, 0, nullptr, 0, nullptr);
        CHECK(vkEndCommandBuffer(commands));
        VkSubmitInfo submit{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &commands};
        std::lock_guard lock(queue_mutex);
        CHECK(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
        CHECK(vkQueueWaitIdle(queue));
    }

    VkDevice device;
    VkQueue queue;
    std::mutex queue_mutex;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    Scope lasting;
};

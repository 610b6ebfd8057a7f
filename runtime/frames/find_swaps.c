/* rearview-find-swaps egl|vulkan: asks this machine's drivers where their swap functions are.
 *
 * A program that looks such a function up gets an address inside its driver, which has no symbol
 * there. So this looks it up in the same way, and prints a line for each answer: the address as the
 * file counts, in hexadecimal, a space, and the file's path. It is a program of its own so that no
 * driver runs inside the recorder. */
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Drivers print to stdout too. */
static int answers;

static void answer(void *function)
{
    Dl_info info;
    struct link_map *map;
    if (function && dladdr1(function, &info, (void **)&map, RTLD_DL_LINKMAP))
        dprintf(answers, "%lx %s\n", (unsigned long)function - map->l_addr, map->l_name);
}

static void ask_egl(void)
{
    void *library = dlopen("libEGL.so.1", RTLD_NOW);
    void *(*find)(const char *) = library ? dlsym(library, "eglGetProcAddress") : NULL;
    if (!find)
        return;
    answer(find("eglSwapBuffersWithDamageKHR"));
    answer(find("eglSwapBuffersWithDamageEXT"));
}

#ifdef HAVE_VULKAN_HEADERS

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

#define MAX_DEVICES 16
#define CALL(name) ((PFN_##name)find(instance, #name))

/* Only a device gives the driver's own function. Nothing is drawn, and no window is opened. */
static void ask_device(PFN_vkGetInstanceProcAddr find, VkInstance instance,
                       VkPhysicalDevice physical)
{
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){0}};
    const char *extension = VK_KHR_SWAPCHAIN_EXTENSION_NAME;
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = 1,
                               .ppEnabledExtensionNames = &extension};
    VkDevice device;
    if (CALL(vkCreateDevice)(physical, &info, NULL, &device) != VK_SUCCESS)
        return;
    answer((void *)CALL(vkGetDeviceProcAddr)(device, "vkQueuePresentKHR"));
    CALL(vkDestroyDevice)(device, NULL);
}

static void ask_vulkan(void)
{
    /* Every present reaches the driver, whichever layers a program has. */
    unsetenv("VK_INSTANCE_LAYERS");
    unsetenv("VK_LOADER_LAYERS_ENABLE");
    setenv("VK_LOADER_LAYERS_DISABLE", "~all~", 1);
    void *library = dlopen("libvulkan.so.1", RTLD_NOW);
    PFN_vkGetInstanceProcAddr find = library ? dlsym(library, "vkGetInstanceProcAddr") : NULL;
    const char *extension = VK_KHR_SURFACE_EXTENSION_NAME;
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .enabledExtensionCount = 1,
                                 .ppEnabledExtensionNames = &extension};
    VkInstance instance = NULL;
    VkPhysicalDevice devices[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    if (!find || CALL(vkCreateInstance)(&info, NULL, &instance) != VK_SUCCESS ||
        CALL(vkEnumeratePhysicalDevices)(instance, &count, devices) < 0)
        return;
    for (uint32_t i = 0; i < count; i++)
        ask_device(find, instance, devices[i]);
}

#else

static void ask_vulkan(void)
{
}

#endif

/* Loaders take drivers from the home folder, and drivers keep caches there. Under `sudo -E` that is
 * another user's, perhaps the target's. */
static void leave_home_alone(void)
{
    static const char *const folders[] = {
        "HOME",          "XDG_CACHE_HOME", "XDG_CONFIG_DIRS", "XDG_CONFIG_HOME",
        "XDG_DATA_DIRS", "XDG_DATA_HOME"};
    for (size_t i = 0; geteuid() == 0 && i < sizeof folders / sizeof *folders; i++)
        unsetenv(folders[i]);
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    setenv("__GL_SHADER_DISK_CACHE", "0", 1);
}

int main(int argc, char **argv)
{
    if (argc != 2 || (strcmp(argv[1], "egl") != 0 && strcmp(argv[1], "vulkan") != 0)) {
        fputs("usage: rearview-find-swaps egl|vulkan\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    leave_home_alone();
    answers = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (strcmp(argv[1], "egl") == 0)
        ask_egl();
    else
        ask_vulkan();
    _exit(0); /* Drivers' exit handlers have nothing to do for us. */
}

/* A mock of Linux's i915 kernel driver, so that Mesa's ANV starts on a machine with no Intel GPU.
 *
 * Preloaded, it shows libdrm's callers one PCI device and answers that device's ioctls. ANV can
 * then allocate memory and compile pipelines. Submitted work is dropped and counts as finished.
 * Mesa has such shims, but Debian packages them for other vendors only.
 *
 *   I915_MOCK_DEVICE_ID   the PCI device id, in hexadecimal
 *   I915_MOCK_DISCRETE    set for a card with memory of its own
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <i915_drm.h>
#include <xf86drm.h>

#define INTEL_VENDOR_ID 0x8086
#define ADDRESS_SPACE_BYTES (1ull << 48)
#define REGION_BYTES (8ull << 30)
#define SUBSLICES 6
#define EUS_PER_SUBSLICE 16

/* The render node is a sparse file in memory, so the C library's own open() and mmap() serve it.
 * Buffers take successive chunks of it, and a buffer's handle is the number of its first chunk. */
#define NODE_BYTES (1ull << 40)
#define CHUNK_BYTES (1ull << 16)
static atomic_uint next_chunk = 1;

static char node_path[32];
static char *node_paths[DRM_NODE_MAX] = {[DRM_NODE_RENDER] = node_path};
static drmPciBusInfo pci_address = {.dev = 2};
static drmPciDeviceInfo pci_identity = {.vendor_id = INTEL_VENDOR_ID};
static drmDevice device = {
    .nodes = node_paths,
    .available_nodes = 1 << DRM_NODE_RENDER,
    .bustype = DRM_BUS_PCI,
    .businfo.pci = &pci_address,
    .deviceinfo.pci = &pci_identity,
};

static drmDevicePtr the_device(void)
{
    if (node_path[0] == '\0') {
        const char *id = getenv("I915_MOCK_DEVICE_ID");
        int node = memfd_create("i915-mock", MFD_CLOEXEC);
        if (id == NULL || node < 0 || ftruncate(node, NODE_BYTES) != 0) {
            fputs("i915_mock: needs I915_MOCK_DEVICE_ID and a sparse file in memory\n", stderr);
            abort();
        }
        pci_identity.device_id = strtoul(id, NULL, 16);
        snprintf(node_path, sizeof node_path, "/proc/self/fd/%d", node);
    }
    return &device;
}

int drmGetDevices2(uint32_t flags, drmDevicePtr devices[], int room)
{
    if (devices != NULL && room > 0)
        devices[0] = the_device();
    return 1;
}

int drmGetDevice2(int fd, uint32_t flags, drmDevicePtr *found)
{
    *found = the_device();
    return 0;
}

void drmFreeDevice(drmDevicePtr *freed) {}
void drmFreeDevices(drmDevicePtr freed[], int count) {}

static uint32_t new_buffer(uint64_t bytes)
{
    return atomic_fetch_add(&next_chunk, bytes / CHUNK_BYTES + 1);
}

/* The kernel's convention: copy what fits, and give the whole length. */
static void answer_text(char *out, __kernel_size_t *length, const char *text)
{
    if (out != NULL)
        strncpy(out, text, *length);
    *length = strlen(text);
}

static int parameter(int name)
{
    switch (name) {
    case I915_PARAM_CHIPSET_ID:
        return pci_identity.device_id;
    case I915_PARAM_REVISION:
        return 4; /* Mesa turns on workarounds for earlier, pre-production steppings. */
    case I915_PARAM_CS_TIMESTAMP_FREQUENCY:
        return 19200000;
    case I915_PARAM_MMAP_GTT_VERSION:
        return 4; /* The first with MMAP_OFFSET. */
    default:
        return 1; /* Nearly all others ask whether the kernel has some ability. */
    }
}

/* Each of these fills a zeroed answer, and returns its length. */

static int describe_engines(struct drm_i915_query_engine_info *out)
{
    out->num_engines = 1;
    out->engines[0].engine.engine_class = I915_ENGINE_CLASS_RENDER;
    return sizeof *out + sizeof out->engines[0];
}

static int describe_memory(struct drm_i915_query_memory_regions *out)
{
    const int classes[] = {I915_MEMORY_CLASS_SYSTEM, I915_MEMORY_CLASS_DEVICE};
    out->num_regions = getenv("I915_MOCK_DISCRETE") ? 2 : 1;
    for (unsigned k = 0; k < out->num_regions; k++) {
        out->regions[k].region.memory_class = classes[k];
        out->regions[k].probed_size = REGION_BYTES;
        out->regions[k].unallocated_size = REGION_BYTES;
    }
    return sizeof *out + out->num_regions * sizeof out->regions[0];
}

/* Three bit masks follow the header: of slices, of subslices and of execution units. */
static int describe_topology(struct drm_i915_query_topology_info *out)
{
    *out = (struct drm_i915_query_topology_info){
        .max_slices = 1,
        .max_subslices = SUBSLICES,
        .max_eus_per_subslice = EUS_PER_SUBSLICE,
        .subslice_offset = 1,
        .subslice_stride = 1,
        .eu_offset = 2,
        .eu_stride = EUS_PER_SUBSLICE / 8,
    };
    int eu_bytes = SUBSLICES * out->eu_stride;
    out->data[0] = 1;
    out->data[out->subslice_offset] = (1 << SUBSLICES) - 1;
    memset(&out->data[out->eu_offset], 0xff, eu_bytes);
    return sizeof *out + out->eu_offset + eu_bytes;
}

/* A length of 0 asks only for the length. An error is returned in the length too. */
static void answer_query(struct drm_i915_query_item *item)
{
    void *answer = calloc(1, 1024);
    int length = -EINVAL;
    switch (item->query_id) {
    case DRM_I915_QUERY_ENGINE_INFO:
        length = describe_engines(answer);
        break;
    case DRM_I915_QUERY_MEMORY_REGIONS:
        length = describe_memory(answer);
        break;
    case DRM_I915_QUERY_TOPOLOGY_INFO:
    case DRM_I915_QUERY_GEOMETRY_SUBSLICES:
        length = describe_topology(answer);
        break;
    }
    if (length > 0 && item->length >= length)
        memcpy((void *)(uintptr_t)item->data_ptr, answer, length);
    item->length = length;
    free(answer);
}

union request {
    struct drm_version version;
    struct drm_get_cap capability;
    struct drm_syncobj_create syncobj;
    struct drm_i915_getparam parameter;
    struct drm_i915_query query;
    struct drm_i915_gem_create create; /* also the start of drm_i915_gem_create_ext */
    struct drm_i915_gem_userptr import;
    struct drm_i915_gem_mmap_offset map;
    struct drm_i915_gem_get_aperture aperture;
    struct drm_i915_gem_context_create context; /* likewise of its _ext form */
    struct drm_i915_gem_context_param context_parameter;
};

/* Requests are told apart by number alone, since newer headers grow some of their structs. */
static int answer_ioctl(unsigned number, union request *r)
{
    switch (number) {
    case _IOC_NR(DRM_IOCTL_VERSION):
        answer_text(r->version.name, &r->version.name_len, "i915");
        answer_text(r->version.date, &r->version.date_len, "0");
        answer_text(r->version.desc, &r->version.desc_len, "mock");
        break;
    case _IOC_NR(DRM_IOCTL_GET_CAP):
        r->capability.value = 1;
        break;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_CREATE):
        r->syncobj.handle = 1;
        break;
    case _IOC_NR(DRM_IOCTL_I915_GETPARAM):
        *r->parameter.value = parameter(r->parameter.param);
        break;
    case _IOC_NR(DRM_IOCTL_I915_QUERY):
        for (unsigned k = 0; k < r->query.num_items; k++)
            answer_query((struct drm_i915_query_item *)(uintptr_t)r->query.items_ptr + k);
        break;
    case _IOC_NR(DRM_IOCTL_I915_GEM_CREATE):
    case _IOC_NR(DRM_IOCTL_I915_GEM_CREATE_EXT):
        r->create.handle = new_buffer(r->create.size);
        break;
    case _IOC_NR(DRM_IOCTL_I915_GEM_USERPTR):
        r->import.handle = new_buffer(0);
        break;
    case _IOC_NR(DRM_IOCTL_I915_GEM_MMAP_OFFSET):
        r->map.offset = r->map.handle * CHUNK_BYTES;
        break;
    case _IOC_NR(DRM_IOCTL_I915_GEM_GET_APERTURE):
        r->aperture.aper_size = ADDRESS_SPACE_BYTES;
        r->aperture.aper_available_size = ADDRESS_SPACE_BYTES;
        break;
    case _IOC_NR(DRM_IOCTL_I915_GEM_CONTEXT_CREATE):
        r->context.ctx_id = 1;
        break;
    case _IOC_NR(DRM_IOCTL_I915_GEM_CONTEXT_GETPARAM):
        r->context_parameter.value =
            r->context_parameter.param == I915_CONTEXT_PARAM_GTT_SIZE ? ADDRESS_SPACE_BYTES : 0;
        break;
    case _IOC_NR(DRM_IOCTL_I915_PERF_ADD_CONFIG):
    case _IOC_NR(DRM_IOCTL_I915_PERF_REMOVE_CONFIG):
        errno = EINVAL; /* There are no performance counters. */
        return -1;
    }
    return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) == DRM_IOCTL_BASE)
        return answer_ioctl(_IOC_NR(request), argument);
    return syscall(SYS_ioctl, fd, request, argument);
}

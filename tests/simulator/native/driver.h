/* The part of the stand-in libcuda that does not enter Python. */
#include <cuda.h>

#include "bridge.h"

typedef struct {
    const char *name;
    int since;
    void *function;
} Export;

/* Newest revision of each name first; ends with a null name. */
extern const Export simulator_exports[];

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    const Export *entry = simulator_exports;
    while (entry->name && (strcmp(entry->name, name) || entry->since > version)) entry++;
    /* The variants in which stream 0 is the per-thread stream are not modelled. */
    *function = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? 0 : entry->function;
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

static __thread CUcontext current_context;

void simulator_set_current_context(CUcontext context) { current_context = context; }

static int shortcut_cuCtxGetCurrent(CUcontext *context) {
    *context = current_context;
    return 1;
}

static int shortcut_cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t count, CUstream on) {
    return 1;
}

#define shortcut_cuLaunchKernel(...) 1
#define shortcut_cuEventRecord(...) 1

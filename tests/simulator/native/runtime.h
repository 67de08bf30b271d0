/* The part of the stand-in libcudart that does not enter Python. */
#include <cuda_runtime_api.h>

#include "bridge.h"

/* Libraries ask for these while Python exits too, and PyTorch aborts if it gets no answer. */
static __thread int current_device;

void simulator_set_current_device(int device) { current_device = device; }

cudaError_t cudaGetDevice(int *device) {
    *device = current_device;
    return cudaSuccess;
}

/* No simulated error outlasts its call. */
cudaError_t cudaGetLastError(void) { return cudaSuccess; }
cudaError_t cudaPeekAtLastError(void) { return cudaSuccess; }

void simulator_describe_device(struct cudaDeviceProp *properties, const char *name, size_t memory,
                               int (*attribute)(int)) {
    int threads = attribute(cudaDevAttrMaxThreadsPerBlock);
    *properties = (struct cudaDeviceProp){
        .totalGlobalMem = memory,
        .major = attribute(cudaDevAttrComputeCapabilityMajor),
        .minor = attribute(cudaDevAttrComputeCapabilityMinor),
        .multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount),
        .sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock),
        .warpSize = attribute(cudaDevAttrWarpSize),
        .maxThreadsPerBlock = threads,
    };
    strcpy(properties->name, name);
}

/* What nvcc puts around kernels that are compiled ahead of time. To launch one is a violation. */
static void *fat_binary;

void **__cudaRegisterFatBinary() { return &fat_binary; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
void __cudaRegisterManagedVar() {}
char __cudaInitModule() { return 1; }
int __cudaPushCallConfiguration() { return 0; }
int __cudaPopCallConfiguration() { return 0; }
int __cudaGetKernel() { return 0; }
int __cudaLaunchKernel() { return cudaLaunchKernel(0, (dim3){0}, (dim3){0}, 0, 0, 0); }

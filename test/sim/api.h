// The functions of the CUDA Driver API that the simulator exports.
#pragma once

#include "heap.h"
#include "sim.h"

typedef struct Context Context;
typedef struct Stream Stream;
typedef struct Event Event;
typedef struct Pool Pool;
typedef struct Module Module;
typedef struct Kernel Kernel;
typedef struct Graph Graph; // as captured, or as instantiated

typedef struct {
  int result;
  void *node, *from_node;
} UpdateResult;

typedef struct {
  unsigned id;
  _Alignas(8) int value[16];
} LaunchAttribute;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  Stream *stream;
  LaunchAttribute *attributes;
  unsigned attribute_count;
} LaunchConfig;

#define API SIM_EXPORT CUresult

// device.c
API cuInit(unsigned flags);
API cuDriverGetVersion(int *version);
API cuGetErrorName(CUresult result, const char **name);
API cuDeviceGetCount(int *count);
API cuDeviceGet(int *device, int ordinal);
API cuDeviceGetName(char *name, int size, int device);
API cuDeviceGetAttribute(int *value, unsigned attribute, int device);
API cuDevicePrimaryCtxRetain(Context **out, int device);
API cuDevicePrimaryCtxRelease_v2(int device);
API cuCtxPushCurrent_v2(Context *context);
API cuCtxPopCurrent_v2(Context **out);
API cuCtxGetCurrent(Context **out);
API cuCtxSetCurrent(Context *context);
API cuCtxGetDevice(int *device);
API cuCtxSynchronize(void);

// stream.c
API cuStreamCreate(Stream **out, unsigned flags);
API cuStreamDestroy_v2(Stream *stream);
API cuStreamSynchronize(Stream *stream);
API cuStreamQuery(Stream *stream);
API cuLaunchHostFunc(Stream *stream, void (*function)(void *), void *data);

// event.c
API cuEventCreate(Event **out, unsigned flags);
API cuEventDestroy_v2(Event *event);
API cuEventRecord(Event *event, Stream *stream);
API cuEventQuery(Event *event);
API cuEventSynchronize(Event *event);
API cuEventElapsedTime(float *milliseconds, Event *start, Event *end);
API cuStreamWaitEvent(Stream *stream, Event *event, unsigned flags);

// allocate.c
API cuMemAlloc_v2(CUdeviceptr *out, size_t size);
API cuMemFree_v2(CUdeviceptr address);
API cuMemAllocAsync(CUdeviceptr *out, size_t size, Stream *stream);
API cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, Pool *pool, Stream *stream);
API cuMemFreeAsync(CUdeviceptr address, Stream *stream);
API cuMemGetInfo_v2(size_t *available, size_t *total);
API cuMemPoolCreate(Pool **out, const void *properties);
API cuMemPoolDestroy(Pool *pool);
API cuMemPoolSetAttribute(Pool *pool, unsigned attribute, void *value);
API cuMemPoolTrimTo(Pool *pool, size_t keep);
API cuMemHostAlloc(void **out, size_t size, unsigned flags);
API cuMemFreeHost(void *memory);
API cuPointerGetAttribute(void *value, unsigned attribute, CUdeviceptr address);

// copy.c
API cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size);
API cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size);
API cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size);
API cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, Stream *stream);
API cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, Stream *stream);
API cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, Stream *stream);
API cuMemsetD8_v2(CUdeviceptr to, uint8_t value, size_t count);
API cuMemsetD32_v2(CUdeviceptr to, uint32_t value, size_t count);
API cuMemsetD8Async(CUdeviceptr to, uint8_t value, size_t count, Stream *stream);
API cuMemsetD32Async(CUdeviceptr to, uint32_t value, size_t count, Stream *stream);

// launch.c
API cuModuleLoadData(Module **out, const void *image);
API cuModuleLoadDataEx(Module **out, const void *image, unsigned option_count, unsigned *options,
                       void **values);
API cuModuleUnload(Module *module);
API cuModuleGetFunction(Kernel **out, Module *module, const char *name);
API cuFuncSetAttribute(Kernel *kernel, unsigned attribute, int value);
API cuLaunchKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Stream *stream, void **parameters, void **extra);
API cuLaunchKernelEx(const LaunchConfig *config, Kernel *kernel, void **parameters, void **extra);

// graph.c
API cuStreamBeginCapture_v2(Stream *stream, unsigned mode);
API cuStreamEndCapture(Stream *stream, Graph **out);
API cuGraphDestroy(Graph *graph);
API cuGraphInstantiateWithFlags(Graph **out, Graph *graph, unsigned long long flags);
API cuGraphLaunch(Graph *graph, Stream *stream);
API cuGraphExecUpdate_v2(Graph *graph, Graph *from, UpdateResult *result);
API cuGraphExecDestroy(Graph *graph);

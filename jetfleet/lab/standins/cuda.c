/* Stands in for libcuda.so.1. The GPU works for a process that can open each of the board's device nodes. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NO_DEVICE = 100, UNKNOWN = 999 };

int cuInit(unsigned flags) {
    char path[256];
    int result = SUCCESS;
    FILE *nodes = fopen("/etc/lab/gpu-nodes", "r");
    while (result == SUCCESS && fscanf(nodes, "%255s %*s %*s", path) == 1) {
        int is_nvmap = !strcmp(path, "/dev/nvmap"), node = open(path, is_nvmap ? O_RDONLY : O_RDWR);
        if (node >= 0) {
            close(node);
        } else if (is_nvmap) {
            fprintf(stderr, "NvRmMemInitNvmap failed with %s\n", strerror(errno));
            result = UNKNOWN;
        } else {
            result = NO_DEVICE;
        }
    }
    fclose(nodes);
    return result;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return SUCCESS;
}

int cuMemAllocHost_v2(void **memory, size_t size) {
    *memory = malloc(size);
    return cuInit(0);
}

int cuDriverGetVersion(int *version) {
    int major, minor;
    FILE *file = fopen("/etc/lab/cuda", "r");
    fscanf(file, "%d.%d", &major, &minor);
    fclose(file);
    *version = 1000 * major + 10 * minor;
    return SUCCESS;
}

int cuGetErrorName(int error, const char **name) {
    *name = error == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN";
    return SUCCESS;
}

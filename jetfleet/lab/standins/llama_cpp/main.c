/* Runs server.py inside this process, so that the process keeps llama-server's name and arguments. */
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int Py_BytesMain(int argc, char **argv);
char *lab_cuda_arch(void);

int main(int argc, char **argv) {
    static char script[PATH_MAX];
    snprintf(script, sizeof script, "%s/server.py", dirname(realpath("/proc/self/exe", NULL)));
    char *first[] = {"/usr/bin/lab-python", "-IB", script, lab_cuda_arch()};
    char **all = calloc(argc + 4, sizeof(char *));
    memcpy(all, first, sizeof first);
    memcpy(all + 4, argv + 1, (argc - 1) * sizeof(char *));
    return Py_BytesMain(argc + 3, all);
}

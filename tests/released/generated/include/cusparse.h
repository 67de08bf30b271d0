/* A small header written for this test, with one of each construct that the generator binds.
   The real library exports the functions of the first part. */
#include <stdint.h>
#include <stdio.h>

#define CUSPARSE_VER_MAJOR 12
#define CUSPARSE_VER_MINOR 6
#define CUSPARSE_VER_PATCH 3
#define CUSPARSE_SAMPLE_LIMIT 16

extern "C" {

typedef enum {
    CUSPARSE_STATUS_SUCCESS = 0,
    CUSPARSE_STATUS_ALLOC_FAILED = 2,
    CUSPARSE_STATUS_INVALID_VALUE = 3
} cusparseStatus_t;
typedef enum cudaDataType_t { CUDA_R_32F, CUDA_R_64F } cudaDataType;
typedef struct vector* cusparseDnVecDescr_t;
typedef const struct vector* cusparseConstDnVecDescr_t;

const char* cusparseGetErrorName(cusparseStatus_t code);
cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t* made, int64_t length, void* address,
                                     cudaDataType kind);
cusparseStatus_t cusparseDnVecGet(cusparseDnVecDescr_t vector, int64_t* length, void** address,
                                  cudaDataType* kind);
cusparseStatus_t cusparseDestroyDnVec(cusparseConstDnVecDescr_t vector);

/* Invented, so that the package imports every annotation and passes `bind` every option. */
typedef struct { char tag; union { double real; int64_t pair[2]; }; } cusparseSample_t;
typedef void (*cusparseListener_t)(int level, const char* text);

void cusparseSampleIntegers(bool a, char b, int8_t c, uint8_t d, int16_t e, uint16_t f, int g,
                            unsigned h, uint64_t i, size_t j);
void* cusparseSampleOthers(float a, double b, const char* c, const cusparseSample_t* d, FILE* e,
                           cusparseListener_t f);
[[deprecated("use cusparseSampleNew instead")]] double cusparseSampleOld(void);
#ifdef CUSPARSE_ENABLE_EXPERIMENTAL_API
cusparseStatus_t cusparseSampleNew(void);
#endif
}

/* The real header needs the C++ library, and hipSPARSE only takes its stream and data types. */
#pragma once
#include <hip/library_types.h>
#include <stddef.h>
#include <stdint.h>
typedef struct ihipStream_t* hipStream_t;

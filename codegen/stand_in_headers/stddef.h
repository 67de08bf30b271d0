/* The headers in this folder stand in for the C library's, so that parsing needs no compiler.
   Each declares only what the vendors' headers use. */
#pragma once
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
#define NULL 0

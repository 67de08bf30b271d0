/* For C++, the real header makes these from a template that needs the C++ library.
   These have the layout that it gives them in C. */
#pragma once
typedef struct { float x, y; } hipComplex;
typedef struct { double x, y; } hipDoubleComplex;
typedef hipComplex hipFloatComplex;

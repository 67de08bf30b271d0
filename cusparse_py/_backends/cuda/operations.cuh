// NumPy's element-wise functions, each as numpy_<its name>. `type` is the result's type code.
//
// Floats of every width are worked out in double, which rounds to the same sum, difference,
// product or quotient. Integers wrap around.
#pragma once

#include "elements.cuh"

#define OPERATION(name) DEVICE Value numpy_##name(Value a, Value b, i64 type)
#define IS_COMPLEX(code) (KIND(code) == 'c')
#define NOT_A_NUMBER __longlong_as_double(0x7ff8LL << 48)

// A vector with a step in bytes, or a constant if the address is null.
typedef struct { Address address; i64 type, step; Value constant; } Operand;

DEVICE Value element(Operand from, i64 i) {
    return from.address ? load(from.address + i * from.step, from.type, 0) : from.constant;
}

DEVICE int is_nan(Value a) { return a.re != a.re || a.im != a.im; }

// Complex numbers go by their real parts first. Integers that round to one double are close
// enough for their difference to be exact, whichever of them is signed.
DEVICE int precedes(Value a, Value b) {
    if (is_nan(a) || is_nan(b)) return 0;
    if (a.re != b.re) return a.re < b.re;
    return a.is_whole && b.is_whole ? (i64)((u64)a.whole - (u64)b.whole) < 0 : a.im < b.im;
}

DEVICE int equals(Value a, Value b) {
    return a.re == b.re && (a.is_whole && b.is_whole ? a.whole == b.whole : a.im == b.im);
}

OPERATION(equal) { return whole(equals(a, b)); }
OPERATION(not_equal) { return whole(!equals(a, b)); }
OPERATION(less) { return whole(precedes(a, b)); }
OPERATION(greater) { return whole(precedes(b, a)); }
OPERATION(less_equal) { return whole(precedes(a, b) || equals(a, b)); }
OPERATION(greater_equal) { return whole(precedes(b, a) || equals(a, b)); }
OPERATION(maximum) { return precedes(a, b) || (is_nan(b) && !is_nan(a)) ? b : a; }
OPERATION(minimum) { return precedes(b, a) || (is_nan(b) && !is_nan(a)) ? b : a; }

OPERATION(add) { return add(a, b); }

OPERATION(subtract) {
    if (IS_WHOLE(type)) return whole((i64)((u64)a.whole - (u64)b.whole));
    return number(a.re - b.re, a.im - b.im);
}

OPERATION(negative) { return IS_WHOLE(type) ? whole((i64)(0 - (u64)a.whole)) : number(-a.re, -a.im); }

OPERATION(absolute) {
    if (a.is_whole) return a.re < 0.0 ? numpy_negative(a, b, type) : a;
    return number(a.im == 0.0 ? fabs(a.re) : modulus(a), 0.0);
}

OPERATION(multiply) {
    if (IS_WHOLE(type)) return whole((i64)((u64)a.whole * (u64)b.whole));
    if (!IS_COMPLEX(type)) return number(a.re * b.re, 0.0);
    return number(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

// Smith's method, which does not overflow where the quotient does not.
OPERATION(divide) {
    if (!IS_COMPLEX(type)) return number(a.re / b.re, 0.0);
    if (b.re == 0.0 && b.im == 0.0) return number(a.re / 0.0, a.im / 0.0);
    if (fabs(b.re) >= fabs(b.im)) {
        double ratio = b.im / b.re, size = b.re + b.im * ratio;
        return number((a.re + a.im * ratio) / size, (a.im - a.re * ratio) / size);
    }
    double ratio = b.re / b.im, size = b.im + b.re * ratio;
    return number((a.re * ratio + a.im) / size, (a.im * ratio - a.re) / size);
}

// Of real numbers only.
OPERATION(exp) { return number(exp(a.re), 0.0); }

DEVICE Value by_squaring(Value base, u64 exponent, i64 type) {
    if (!exponent) return whole(1);
    for (; !(exponent & 1); exponent >>= 1) base = numpy_multiply(base, base, type);
    Value result = base;
    while (exponent >>= 1) {
        base = numpy_multiply(base, base, type);
        if (exponent & 1) result = numpy_multiply(result, base, type);
    }
    return result;
}

OPERATION(power) {
    if (IS_WHOLE(type)) return by_squaring(a, (u64)b.whole, type);
    if (!IS_COMPLEX(type)) {
        // CUDA's pow may be off by a bit, where NumPy rounds these three correctly.
        if (b.re == 2.0) return number(a.re * a.re, 0.0);
        if (b.re == -1.0) return number(1.0 / a.re, 0.0);
        return number(b.re == 0.5 ? sqrt(a.re) : pow(a.re, b.re), 0.0);
    }
    if (b.re == 0.0 && b.im == 0.0) return whole(1);
    if (a.re == 0.0 && a.im == 0.0) return b.re > 0.0 ? whole(0) : number(NOT_A_NUMBER, NOT_A_NUMBER);
    if (b.im == 0.0 && fabs(b.re) < 100.0 && b.re == trunc(b.re)) {
        Value result = by_squaring(a, (u64)fabs(b.re), type);
        return b.re < 0.0 ? numpy_divide(whole(1), result, type) : result;
    }
    // In half turns, so that the root of a negative number has no real part.
    const double pi = 3.141592653589793;
    double size = modulus(a), turns = atan2(a.im, a.re) / pi, sine, cosine;
    double scale = pow(size, b.re), angle = b.re * turns;
    if (b.im != 0.0) {
        scale *= exp(-b.im * turns * pi);
        angle += b.im * log(size) / pi;
    }
    sincospi(angle, &sine, &cosine);
    return number(scale * cosine, scale * sine);
}

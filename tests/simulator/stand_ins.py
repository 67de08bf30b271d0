"""Generates and loads the stand-in libraries, with one entry point per prototype of NVIDIA's."""

import ctypes
import re

from . import compiler, dispatch, toolkit

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_longlong, ctypes.c_int, ctypes.POINTER(ctypes.c_longlong))
_SHORTCUTS = {
    *("cuCtxGetCurrent", "cuMemsetD8Async", "cuLaunchKernel", "cuEventRecord"),
    *("cusparseSpMV", "cusparseDnVecSetValues"),
}


def load_driver(errors):
    prototypes = toolkit.prototypes("cuda.h", "cu")
    forwarded = [each for each in prototypes if not each.symbol.startswith("cuGetProcAddress")]
    return _load("libcuda.so.1", "driver.h", forwarded, errors, _exports(prototypes))


def load_cusparse(errors):
    prototypes = toolkit.prototypes("cusparse.h", "cusparse")
    return _load("libcusparse_simulated.so", "cusparse_library.h", prototypes, errors)


def load_runtime(errors):
    """Libraries that are loaded later call this one, in place of the libcudart that they name."""
    in_c = {"cudaGetDevice", "cudaGetLastError", "cudaPeekAtLastError", "cudaCreateChannelDesc"}
    prototypes = toolkit.prototypes("cuda_runtime_api.h", "cuda")
    forwarded = [each for each in prototypes if each.symbol not in in_c]
    library = _load("libcudart_simulated.so", "runtime.h", forwarded, errors)
    return ctypes.CDLL(library._name, ctypes.RTLD_GLOBAL)


def _plain_name(symbol):
    return re.sub(r"_v\d$", "", symbol)


def _exports(prototypes):
    """The table behind cuGetProcAddress, which picks a revision of a name by CUDA version."""
    newest = {}
    typedefs = (toolkit.INCLUDE / "cudaTypedefs.h").read_text()
    for name, version in re.findall(r"\*PFN_(\w+)_v(\d+)\)", typedefs):
        newest[name] = max(int(version), newest.get(name, 0))
    symbols = {each.symbol for each in prototypes}
    rows = []
    for symbol in sorted(symbols, reverse=True):
        name = _plain_name(symbol)
        since = newest[name] if name != symbol and name in symbols else 0
        rows.append(f'{{"{name}", {since}, (void *){symbol}}},\n')
    return f"const Export simulator_exports[] = {{\n{''.join(rows)}{{0}}}};\n"


def _entry_point(index, prototype, modelled):
    names = [re.search(r"(\w+)(\[\w*\])?$", each)[1] for each in prototype.parameters]
    words = [
        f"float_bits({name})" if re.fullmatch(r"float \w+", declaration) else f"(Word){name}"
        for name, declaration in zip(names, prototype.parameters, strict=True)
    ]
    lines = [f"{prototype.result} {prototype.symbol}({', '.join(prototype.parameters)}) {{"]
    if prototype.symbol in _SHORTCUTS:
        shortcut = f"shortcut_{prototype.symbol}({', '.join(names)})"
        lines.append(f"if (simulator_doing_nothing && {shortcut}) return 0;")
    packed = ", ".join([*words, "0"]) if modelled else "0"
    lines.append(f"return ({prototype.result})forward({index}, (Word[]){{{packed}}});\n}}\n")
    return "\n".join(lines)


def _load(soname, header, prototypes, errors, epilogue=""):
    symbols = {each.symbol for each in prototypes}
    functions, source = [], [f'#include "{header}"\n']
    for index, prototype in enumerate(prototypes):
        name = _plain_name(prototype.symbol)
        if name in symbols:  # Both revisions are declared, so they are different functions.
            name = prototype.symbol
        name = name.replace("cuGraphInstantiateWithFlags", "cuGraphInstantiate")
        modelled = name in dispatch.handlers
        functions.append((name, len(prototype.parameters) if modelled else 0))
        source.append(_entry_point(index, prototype, modelled))
    library = compiler.load(soname, "".join(source) + epilogue, *toolkit.FLAGS)

    def callback(index, words):
        name, count = functions[index]
        return dispatch.call(name, words[:count], errors)

    python = ctypes.pythonapi
    pointer = _CALLBACK(callback)
    python.Py_IncRef(ctypes.py_object(pointer))  # C holds it for good.
    is_finalizing = getattr(python, "Py_IsFinalizing", None) or python._Py_IsFinalizing
    for variable, function in (("dispatch", pointer), ("python_is_finalizing", is_finalizing)):
        address = ctypes.cast(function, ctypes.c_void_p).value
        ctypes.c_void_p.in_dll(library, f"simulator_{variable}").value = address
    return library

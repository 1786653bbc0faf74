"""Lists and selects the numeric arrays in NumPy, MATLAB and HDF5 files."""

import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitbench.data.readers import check_size

AXIS_VARIABLES = ("velocity_mps", "time_s")
MAX_NESTING_DEPTH = 16
MAX_ARRAY_COUNT = 100_000
MAX_NAMES_SHOWN = 8
COMPLEX_FIELD_NAMES = (("real", "imag"), ("r", "i"), ("re", "im"))


@dataclass(frozen=True)
class StoredArray:
    """An array, or an HDF5 dataset that is read on demand."""

    source: Any
    is_column_major: bool = False
    """MATLAB v7.3 stores the axes in reverse order."""

    @property
    def size(self) -> int:
        return int(self.source.size or 0)

    def load(self) -> NDArray[Any]:
        check_size(self.source.nbytes)
        array = np.asarray(self.source[()])
        if array.dtype.names:
            real_name, imaginary_name = array.dtype.names
            components, array = array, np.empty(array.shape, np.complex64)
            array.real, array.imag = components[real_name], components[imaginary_name]
        return array.T if self.is_column_major else array


def _is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iufc" or dtype.names in COMPLEX_FIELD_NAMES


def _list_mat5_arrays(name: str, value: Any) -> Iterator[tuple[str, StoredArray]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names:  # A struct array.
        for index, element in enumerate(value.ravel("F"), 1):
            prefix = name if value.size == 1 else f"{name}({index})"
            for field_name in value.dtype.names:
                yield from _list_mat5_arrays(f"{prefix}.{field_name}", element[field_name])
    elif value.dtype == object:  # A cell array.
        for index, element in enumerate(value.ravel("F"), 1):
            yield from _list_mat5_arrays(f"{name}{{{index}}}", element)
    elif _is_numeric(value.dtype):
        yield name, StoredArray(value)


def _list_hdf5_arrays(name: str, node: Any, depth: int = 0) -> Iterator[tuple[str, StoredArray]]:
    import h5py

    if depth > MAX_NESTING_DEPTH:
        raise ValueError(f"its groups are nested over {MAX_NESTING_DEPTH} deep")
    matlab_class = node.attrs.get("MATLAB_class")
    if isinstance(node, h5py.Group):
        for key in node:
            # The file's digest does not cover the target of an external link.
            if not key.startswith("#") and isinstance(node.get(key, getlink=True), h5py.HardLink):
                yield from _list_hdf5_arrays(f"{name}.{key}" if name else key, node[key], depth + 1)
    elif not isinstance(node, h5py.Dataset) or node.is_virtual or node.external:
        return
    elif h5py.check_ref_dtype(node.dtype) is h5py.Reference:
        struct_name, _, field_name = name.rpartition(".")
        is_struct_field = matlab_class is None and struct_name
        for index, reference in enumerate(np.ravel(node[()]), 1):
            element_name = f"{struct_name}({index}).{field_name}" if is_struct_field else f"{name}{{{index}}}"
            yield from _list_hdf5_arrays(element_name, node.file[reference], depth + 1)
    elif _is_numeric(node.dtype) and matlab_class not in (b"char", b"logical") and "MATLAB_empty" not in node.attrs:
        yield name, StoredArray(node, is_column_major=matlab_class is not None)


def _collect_arrays(items: Iterator[tuple[str, StoredArray]]) -> dict[str, StoredArray]:
    arrays = {}
    for name, array in items:
        arrays[name] = array
        if len(arrays) > MAX_ARRAY_COUNT:
            raise ValueError(f"it holds over {MAX_ARRAY_COUNT:,} arrays")
    return arrays


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """Yield the numeric arrays in `path` by name. Nested names are written as in MATLAB: `data.walks{2}`."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        array = np.lib.format.open_memmap(path, "r")
        yield {"array": StoredArray(array)} if _is_numeric(array.dtype) else {}
    elif suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, np.load(file, allow_pickle=False) as members:
            yield {name: StoredArray(array) for name, array in members.items() if _is_numeric(array.dtype)}
    else:
        import h5py
        from scipy.io import loadmat, whosmat

        if suffix == ".mat" and not h5py.is_hdf5(path):
            check_size(sum(8 * math.prod(shape) for _, shape, _ in whosmat(path)))
            variables = ((name, value) for name, value in loadmat(path).items() if not name.startswith("__"))
            yield _collect_arrays(item for name, value in variables for item in _list_mat5_arrays(name, value))
        else:
            with h5py.File(path, "r", locking=False) as hdf5_file:
                yield _collect_arrays(_list_hdf5_arrays("", hdf5_file))


def _get_default_name(arrays: Mapping[str, StoredArray]) -> str:
    names = [name for name, array in arrays.items() if array.size > 1 and name not in AXIS_VARIABLES]
    top_level_names = [name for name in names if not re.search(r"[.{]", name)] or names
    return top_level_names[0] if len(top_level_names) == 1 else "spectrogram_db"


def select_array(arrays: Mapping[str, StoredArray], variable: str | None) -> tuple[str, NDArray[Any]]:
    """Return the name and the values of the array that `variable` selects.

    Args:
        arrays: The result of `open_arrays`.
        variable: A name, optionally followed by a zero-based NumPy index such as `[:, :, 0]`. A slash can replace a
            dot. If it is None, the file must hold one array, or one named `spectrogram_db`.
    """
    name, index_text = variable or _get_default_name(arrays), None
    indexed = re.fullmatch(r"(.*?)\s*\[((?:\s*(?:\d+|:)\s*,?)+)\]", name)
    if indexed and name not in arrays:
        name, index_text = indexed[1], indexed[2]
    if name not in arrays:
        name = name.strip("/").replace("/", ".")
    if name not in arrays or arrays[name].size <= 1:
        names = [name for name, array in arrays.items() if array.size > 1 and name not in AXIS_VARIABLES]
        if not names:
            raise ValueError("it holds no array")
        remainder = f" and {len(names) - MAX_NAMES_SHOWN:,} more" if len(names) > MAX_NAMES_SHOWN else ""
        raise ValueError(f"set variable to one of its arrays: {', '.join(names[:MAX_NAMES_SHOWN])}{remainder}")
    array = arrays[name].load()
    if index_text is None:
        return name, array
    index = tuple(slice(None) if token == ":" else int(token) for token in re.findall(r"\d+|:", index_text))
    try:
        return name, np.asarray(array[index])
    except IndexError:
        raise ValueError(f"variable {variable!r} indexes outside the shape {array.shape}") from None

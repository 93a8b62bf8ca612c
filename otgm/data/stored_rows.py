"""Arrays on disk that are too large for memory, written and hashed by the row."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.lib.format import dtype_to_descr, write_array_header_1_0


def append_rows(path: Path, rows: np.ndarray, start: int, total: int) -> None:
    """Add rows to a .npy file of `total` rows, which `start` 0 begins."""
    # Plain writes, since a memory map answers a full disk with SIGBUS.
    with path.open("ab" if start else "wb") as stream:
        if not start:
            header = {
                "descr": dtype_to_descr(rows.dtype),
                "fortran_order": False,
                "shape": (total, *rows.shape[1:]),
            }
            write_array_header_1_0(stream, header)
        stream.write(rows.tobytes())


def rows_hash(rows: np.ndarray) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(row.tobytes())
    return digest.hexdigest()

"""Encodes the cells of a source as bits or category indices, and MISSING."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Indices, PartialStates
from .categories import CategoryCodec
from .cells import Block, Cells
from .values import ValueCodec

type Codec = ValueCodec | CategoryCodec


@dataclass(frozen=True)
class ColumnCodecs:
    """The distinct codecs of a table, and the index of each column's codec."""

    codecs: Sequence[Codec]
    indices: Indices

    def __getitem__(self, column: int) -> Codec:
        return self.codecs[int(self.indices[column])]

    def encode_blocks(self, cells: Cells) -> Iterator[tuple[Block, PartialStates]]:
        """Yield each block with its encoding, which may contain INVALID or alias the block."""
        for block in cells.iterate_blocks():
            if block.distinct is None:
                yield block, self._encode_numbers(block.values, block.columns)
            else:
                encoded = map(self[block.columns.start].encode_value, block.distinct)
                yield block, np.fromiter(encoded, np.int8)[block.values]

    def encode(self, cells: Cells) -> PartialStates:
        """Return the whole encoding, which may contain INVALID."""
        rows = np.empty(cells.shape, np.int8)
        for block, encoded in self.encode_blocks(cells):
            rows[block.rows, block.columns] = encoded
        return rows

    def _encode_numbers(self, values: NDArray[Any], columns: slice) -> PartialStates:
        if len(self.codecs) == 1:
            return self.codecs[0].encode_numbers(values)
        indices, encoded = self.indices[columns], np.empty(values.shape, np.int8)
        for index in set(indices.tolist()):
            is_selected = indices == index
            encoded[:, is_selected] = self.codecs[index].encode_numbers(values[:, is_selected])
        return encoded

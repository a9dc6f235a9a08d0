"""The values of a categorical column, which has one unit for each."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import MISSING, PartialStates
from .values import INVALID, ValueSet, normalize_value, to_python_scalar

# The index of a category is an int8. A column with more is taken for identifiers or free text.
MAX_CATEGORIES = 100
# Letter case distinguishes codes of up to this length, such as the genotypes AA, Aa and aa.
_MAX_CODE_LENGTH = 2


def get_category_key(value: Any) -> Any:
    """Return what all spellings of a category have in common, or None if `value` is missing."""
    normalized = normalize_value(value)
    if isinstance(normalized, str) and isinstance(value := to_python_scalar(value), str):
        key = unicodedata.normalize("NFKC", value).strip()
        return key if len(key) <= _MAX_CODE_LENGTH else key.lower()
    # Text that is a number but not its usual form, as 007 or 1e5, is a code of its own.
    if isinstance(normalized, float) and isinstance(value, str) and _is_numeric_code(value):
        return value.strip()
    return normalized if isinstance(normalized, Hashable) else repr(normalized)


def _is_numeric_code(text: str) -> bool:
    text = text.strip().lower()
    return (
        "_" in text
        or re.fullmatch(r"\d+e\d+", text) is not None
        or (text.startswith("0") and text[1:2].isdigit())
    )


def list_categories(counts: Mapping[Any, int], declared: Iterable[Any] | None = None) -> ValueSet:
    """Return the most frequent spelling of each category: as `declared`, or else sorted."""
    spellings: dict[Any, Any] = {}
    for value, _ in Counter(counts).most_common():
        value = to_python_scalar(value)
        is_integer = isinstance(value, float) and value.is_integer()
        spellings.setdefault(get_category_key(value), int(value) if is_integer else value)
    spellings.pop(None, None)
    if declared is None:
        keys = sorted(spellings, key=lambda k: (0, k) if isinstance(k, float) else (1, str(k)))
    else:
        keys = [key for key in dict.fromkeys(map(get_category_key, declared)) if key in spellings]
    return tuple(spellings[key] for key in keys)


class CategoryCodec:
    """Encodes the values of the columns that share one set of categories, as their indices."""

    def __init__(self, values: ValueSet) -> None:
        self.values = values
        self._indices = {get_category_key(value): index for index, value in enumerate(values)}
        numbers = sorted(key for key in self._indices if isinstance(key, float))
        # NaN sorts last, so a search for any other value ends at an entry that exists.
        self._numbers = np.array([*numbers, np.nan])
        self._number_indices = np.array([*map(self._indices.get, numbers), MISSING], np.int8)
        self._folded = [normalize_value(value) for value in values]

    def encode_value(self, value: Any) -> int:
        """Return the category's index, MISSING or INVALID."""
        if (key := get_category_key(value)) is None:
            return MISSING
        if key in self._indices:
            return self._indices[key]
        # A code matches in another spelling where that is unambiguous.
        folded = normalize_value(key)
        return self._folded.index(folded) if self._folded.count(folded) == 1 else INVALID

    def encode_numbers(self, values: NDArray[Any]) -> PartialStates:
        if values.dtype == bool:
            return np.where(values, self.encode_value(True), self.encode_value(False)).astype("i1")
        indices = np.searchsorted(self._numbers, values)
        is_valid = (self._numbers[indices] == values) | (values != values)
        return np.where(is_valid, self._number_indices[indices], np.int8(INVALID))


def expand_codes(codes: PartialStates, category_count: int) -> PartialStates:
    """Return a one-hot row for each index, and a row of MISSING for MISSING."""
    rows = np.eye(category_count + 1, category_count, dtype=np.int8)
    rows[MISSING] = MISSING
    return rows.take(codes, axis=0)

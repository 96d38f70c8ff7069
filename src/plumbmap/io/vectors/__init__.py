"""Vector files in and out, with every field's name, type and value kept."""

from plumbmap.io.vectors.conditions import matching
from plumbmap.io.vectors.fields import field, free_name, lengths, storable
from plumbmap.io.vectors.frames import crs_of, geometries
from plumbmap.io.vectors.reading import is_vector, label_of, layers_of, read_vectors
from plumbmap.io.vectors.writing import require_writable, write_layer

__all__ = [
    "crs_of",
    "field",
    "free_name",
    "geometries",
    "is_vector",
    "label_of",
    "layers_of",
    "lengths",
    "matching",
    "read_vectors",
    "require_writable",
    "storable",
    "write_layer",
]

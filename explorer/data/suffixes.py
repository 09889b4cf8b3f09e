"""The files that `load_images` reads, by how their names end."""

from explorer.core.options import TABLE_SUFFIXES

_JPEG = (".jpg", ".jpeg", ".jpe", ".jfif")
_HEIF = (".heic", ".heif", ".hif", ".avif")
PICTURE_SUFFIXES = (".png", *_JPEG, *_HEIF, ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".pbm", ".pnm")
SET_SUFFIXES = (".zip", ".npz", ".npy", ".parquet")
LABEL_SUFFIXES = (*TABLE_SUFFIXES, ".xlsx")

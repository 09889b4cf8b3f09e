"""Parquet in the Hugging Face Hub's layout: a struct column of encoded pictures, and class names in the metadata."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from explorer.core.errors import InputError
from explorer.data.decoding import Entry
from explorer.data.entries import first_of, read_listing
from explorer.data.image_set import ImageSet
from explorer.data.keys import choose_keys
from explorer.data.limits import check_archive
from explorer.data.reading import NONE, Reading
from explorer.data.splits import choose_among_parts, splits_among


def shards_of_split(files: Sequence[Path], reading: Reading, folder: Path) -> tuple[str, Sequence[Path]]:
    """The split to read, if the files are named as in test-00000-of-00002.parquet, and its files."""
    parts = defaultdict(list)
    for file in files:
        parts[re.sub(r"[-_.]\d.*", "", file.stem)].append(file)
    if reading.split == NONE or (reading.split is None and not splits_among(parts)):
        return "", files
    split = choose_among_parts(parts, reading, folder)
    return split, parts[split]


def read_parquet(files: Sequence[Path], reading: Reading) -> ImageSet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def entries() -> Iterator[Entry]:
        batches = (
            batch
            for file in files
            for batch in pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False).iter_batches(256)
        )
        for index, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            picture, label, metadata = row[column] or {}, row.get(label_column), {key: row.get(key) for key in others}
            # The Hub marks unlabelled rows with -1.
            label = None if label == -1 else label
            yield Entry(picture.get("path") or str(index), picture.get("bytes") or b"", label, metadata)

    try:
        schema = pq.read_schema(files[0])
        structs = (each for each in schema if pa.types.is_struct(each.type))
        pictures = [each.name for each in structs if each.type.get_field_index("bytes") >= 0]
        if not pictures or reading.image_key not in (None, *pictures):
            wanted = f"column of pictures{f' named {reading.image_key!r}' if reading.image_key else ''}"
            raise InputError(f"{files[0]} has no {wanted}. It has: {', '.join(schema.names)}.")
        column = reading.image_key or pictures[0]
        keys = [each for each in schema.names if each == column or each not in pictures]
        _, label_column = choose_keys(keys, replace(reading, image_key=column), files[0])
        scalars = (each for each in schema if not pa.types.is_nested(each.type) and not pa.types.is_binary(each.type))
        others = [each.name for each in scalars if each.name != label_column]
        count = 0
        for file, metadata in zip(files, map(pq.read_metadata, files), strict=True):
            unpacked = sum(metadata.row_group(each).total_byte_size for each in range(metadata.num_row_groups))
            check_archive(file, unpacked)
            count += metadata.num_rows
        listing = first_of(entries(), reading.limit, count)
        found = read_listing(listing._replace(again=lambda: first_of(entries(), reading.limit).entries), reading)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{files[0]} is not a Parquet file, or it is cut off ({error}).") from error
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    classes = features.get(label_column, {}).get("names")
    return replace(found, classes=classes) if classes and found.labels is not None else found

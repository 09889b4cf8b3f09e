"""Which key of a dictionary, array of an .npz file or column of a table holds the images, and which the labels."""

from collections.abc import Collection, Sequence

from explorer.core.errors import InputError
from explorer.data.reading import NONE, Reading

IMAGE_KEYS = ("images", "image", "img", "x", "pixelvalues", "data", "arr0")
FILE_KEYS = ("file", "filename", "filepath", "path", "imagepath", "image", "imagename", "imageid", "name", "id")
LABEL_KEYS = ("label", "labels", "truelabel", "finelabel", "class", "classname", "classid", "category", "target")


def plain(key: object) -> str:
    return "".join(filter(str.isalnum, str(key).casefold()))


def known_keys(keys: Collection[str], known: Sequence[str]) -> list[str]:
    """In the order of `known`, in any case and spacing."""
    return [key for each in known for key in keys if plain(key) == each]


def named_key(keys: Collection[str], name: str, source: object) -> str:
    if found := [name] if name in keys else known_keys(keys, [plain(name)]):
        return found[0]
    raise InputError(f"There is no {name!r} in {source}, only: {listed(keys)}.")


def choose_keys(keys: Collection[str], reading: Reading, source: object) -> tuple[str, str | None]:
    """The keys of the images and of their labels. Labels under an unknown key are asked about, and never dropped."""
    if reading.image_key is not None:
        image_key = named_key(keys, reading.image_key, source)
    elif found := list(keys) if len(keys) == 1 else known_keys(keys, IMAGE_KEYS):
        image_key = found[0]
    else:
        raise InputError(
            f"The keys of {source} are: {listed(keys)}. Name the images with image_key=, and labels with label_key=."
        )
    if reading.has_labels or reading.label_key == NONE:
        return image_key, None
    if reading.label_key is not None:
        return image_key, named_key(keys, reading.label_key, source)
    others = [key for key in keys if key != image_key and plain(key) not in FILE_KEYS]
    found = known_keys(others, (*LABEL_KEYS, "targets", "y", "arr1"))
    if others and not found:
        raise InputError(
            f"The keys of {source} are: {listed(keys)}. Name the labels with label_key=, "
            f"or give label_key={NONE!r} if there are none."
        )
    return image_key, next(iter(found), None)


def listed(keys: Collection[str]) -> str:
    return ", ".join(map(str, list(keys)[:30])) + ", ..." * (len(keys) > 30)

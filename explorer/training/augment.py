"""Random shifts and flips for a whole batch at once."""

import torch
from torch import Tensor
from torch.nn import functional as F


def augment(images: Tensor, draws: torch.Generator, *, flip: bool) -> Tensor:
    """Shift each image by up to a twelfth of its side, filling by reflection, and mirror half of them."""
    count, _, height, width = images.shape
    reach = round(min(height, width) / 12)
    shifts = torch.randint(2 * reach + 1, (2, count, 1), generator=draws)
    rows, columns = torch.arange(height) + shifts[0], torch.arange(width) + shifts[1]
    if flip:
        columns = torch.where(torch.rand(count, 1, generator=draws) < 0.5, columns.flip(1), columns)
    padded = F.pad(images, [reach] * 4, mode="reflect").permute(0, 2, 3, 1)
    index = (torch.arange(count).view(-1, 1, 1), rows.unsqueeze(2), columns.unsqueeze(1))
    return padded[tuple(each.to(images.device) for each in index)].permute(0, 3, 1, 2)

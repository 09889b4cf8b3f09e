"""The shortest step to a linear model's boundary, for pixels that must stay between 0 and 1."""

import torch
from torch import Tensor

from explorer.threats.threat import PIXELS, Threat, per_image


def to_hyperplane(threat: Threat, points: Tensor, gradient: Tensor, height: Tensor, rounds: int) -> Tensor:
    """The shortest step that lowers a linear function by `height`, or that comes as near to it as the pixels allow.

    That step is a multiple of the steepest one, cut off where a pixel meets 0 or 1. Its gain is concave in the
    multiple, so Newton's method reaches it from below in a few `rounds`, with no need to sort the pixels.
    """
    gradient = gradient.nan_to_num(0.0, 0.0, 0.0) * per_image(height.sign())
    signs, slopes = gradient.sign(), gradient.abs()
    room = torch.where(gradient > 0, points, 1 - points)
    speeds = threat.steepest(slopes).mul_(room.sign())
    rates = slopes * speeds
    missing, multiple = height.abs(), torch.zeros_like(height)
    rate = rates.sum(PIXELS)
    for done in range(1, rounds + 1):
        multiple = multiple + (missing / rate).nan_to_num(0.0, 0.0).clamp_(0, 1e30)
        moves = torch.minimum(per_image(multiple) * speeds, room)
        if done < rounds:
            missing = height.abs() - (slopes * moves).sum(PIXELS)
            rate = (room - moves).sign_().mul_(rates).sum(PIXELS)
    return moves.mul_(signs).neg_()

"""Removing patch tokens from a vision transformer."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.errors import InputError
from explorer.core.tap import given_keywords, tapped


@dataclass(frozen=True)
class PatchTokens:
    """Where a ViT's tokens can be removed: after the position embeddings, before the first block."""

    layer: nn.Module
    attentions: Sequence[nn.Module]
    prefix_count: int
    """Class, distillation and register tokens, which always stay."""
    patch_size: tuple[int, int]

    def grid(self, shape: Sequence[int]) -> tuple[int, int]:
        return shape[-2] // self.patch_size[0], shape[-1] // self.patch_size[1]

    def keeping(self, patches: Tensor) -> AbstractContextManager[None]:
        """Run the network on these patches alone: a row of indices for each image, or many rows for one."""

        def select(_: Tensor, tokens: Tensor) -> Tensor:
            prefix = torch.arange(self.prefix_count, device=patches.device).expand(len(patches), -1)
            kept = torch.cat([prefix, patches + self.prefix_count], dim=1)
            return tokens.expand(len(kept), -1, -1).gather(1, kept[..., None].expand(-1, -1, tokens.shape[2]))

        return tapped(self.layer, select)

    @contextmanager
    def weighting(self, log_weights: Tensor) -> Iterator[None]:
        """Scale the attention that each patch receives, in every block. A weight of 0 equals its removal."""
        if not self.attentions:
            raise InputError("This ViT's blocks have their own kind of attention, so only exact=True works on it.")
        mask = F.pad(log_weights, (self.prefix_count, 0)).view(1, 1, 1, -1)
        with ExitStack() as hooks:
            for attention in self.attentions:
                hooks.enter_context(given_keywords(attention, attn_mask=mask))
            yield


def find_patch_tokens(network: nn.Module) -> PatchTokens | None:
    """The tokens of the timm ViT or DeiT in `network`, if removing one removes exactly one patch."""
    if "timm" not in sys.modules:
        return None
    from timm.layers import Attention, PatchEmbed
    from timm.models.vision_transformer import VisionTransformer

    transformers = [each for each in network.modules() if isinstance(each, VisionTransformer)]
    if len(transformers) != 1:
        return None
    (vit,) = transformers
    # A convolutional stem spreads each patch over its neighbours' tokens.
    if type(vit.patch_embed) is not PatchEmbed or vit.patch_embed.dynamic_img_pad:
        return None
    attentions = [each for each in vit.blocks.modules() if isinstance(each, Attention)]
    return PatchTokens(vit.norm_pre, attentions, vit.num_prefix_tokens, vit.patch_embed.patch_size)

"""Removing patch tokens from a vision transformer."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from explorer.core.errors import InputError
from explorer.core.hooks import forward_hook, forward_pre_hook


@dataclass(frozen=True)
class PatchTokens:
    """Where a ViT's tokens can be removed: after the position embeddings, before the first block."""

    layer: nn.Module
    prefix_count: int
    """Class, distillation and register tokens, which always stay."""
    patch_size: tuple[int, int]
    last_block: nn.Module
    last_mlp: nn.Module | None
    """The last block's, if it works on each token alone."""

    def grid(self, shape: Sequence[int]) -> tuple[int, int]:
        return shape[-2] // self.patch_size[0], shape[-1] // self.patch_size[1]

    def keeping(self, patches: Tensor) -> AbstractContextManager[None]:
        """Run the network on these patches alone: a row of indices for each image, or many rows for one."""

        def select(_: Tensor, tokens: Tensor) -> Tensor:
            prefix = torch.arange(self.prefix_count, device=patches.device).expand(len(patches), -1)
            kept = torch.cat([prefix, patches + self.prefix_count], dim=1)
            return tokens.expand(len(kept), -1, -1).gather(1, kept[..., None].expand(-1, -1, tokens.shape[2]))

        return forward_hook(self.layer, select)

    @contextmanager
    def skipping_unread(self, patch_count: int) -> Iterator[None]:
        """Leave out the last MLP's work on the patch tokens. Only for a network that reads none of them."""
        if self.last_mlp is None:
            yield
            return
        with (
            forward_pre_hook(self.last_mlp, lambda tokens: tokens[:, : self.prefix_count]),
            forward_hook(self.last_mlp, lambda _, prefix: F.pad(prefix, (0, 0, 0, patch_count))),
        ):
            yield

    @contextmanager
    def weighting(self, log_weights: Tensor) -> Iterator[None]:
        """Scale the attention that each patch receives, in every block. A weight of 0 equals its removal."""
        weights = _KeyWeights(F.pad(log_weights, (self.prefix_count, 0)))
        # Attention that pools the tokens is left alone: `ending_with` answers for every kind of pooling.
        with weights, forward_hook(self.last_block, lambda *_: weights.stop()):
            yield
        if not weights.were_used:
            raise InputError("This ViT's blocks have their own kind of attention, so only exact=True works on it.")

    @contextmanager
    def ending_with(self, tokens: Tensor) -> Iterator[None]:
        """Run what follows the last block on these sequences. The blocks get one patch, and so cost next to nothing."""
        with (
            self.keeping(tokens.new_zeros(1, 1, dtype=torch.long)),
            forward_hook(self.last_block, lambda *_: tokens),
        ):
            yield


class _KeyWeights(TorchFunctionMode):
    """Adds to the attention logits of each key, in this thread, whichever of torch's three ways computes them."""

    def __init__(self, log_weights: Tensor) -> None:
        super().__init__()
        self.log_weights, self.were_used = log_weights, False
        self._has_stopped = False

    def stop(self) -> None:
        self._has_stopped = True

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs, count = getattr(function, "__name__", ""), kwargs or {}, len(self.log_weights)
        if self._has_stopped:
            return function(*args, **kwargs)
        if name == "softmax" and args[0].ndim == 4 and args[0].shape[-1] == count:
            args = args[0] + self.log_weights, *args[1:]
        elif name == "scaled_dot_product_attention" and len(args) == 3 and args[1].shape[-2] == count:
            kwargs = kwargs | {"attn_mask": self.log_weights.expand(args[0].shape[-2], -1)}
        elif name == "multi_head_attention_forward" and len(args[1]) == count:
            kwargs = kwargs | {"attn_mask": self.log_weights.expand(len(args[0]), -1)}
        else:
            return function(*args, **kwargs)
        self.were_used = True
        return function(*args, **kwargs)


def find_patch_tokens(network: nn.Module) -> PatchTokens | None:
    """The tokens of the one ViT in `network`, if removing a token removes exactly one patch."""
    found = [
        read(layer)
        for module, name, read in _FAMILIES
        # A library that was never imported cannot have made the network.
        if module in sys.modules
        for layer in network.modules()
        if isinstance(layer, getattr(sys.modules[module], name))
    ]
    return found[0] if len(found) == 1 else None


def _of_timm(vit: Any) -> PatchTokens | None:
    from timm.layers import PatchEmbed
    from timm.models.vision_transformer import Block

    # A convolutional stem spreads each patch over its neighbours' tokens.
    if type(vit.patch_embed) is not PatchEmbed or vit.patch_embed.dynamic_img_pad:
        return None
    last = vit.blocks[-1]
    mlp = last.mlp if type(last) is Block else None
    return PatchTokens(vit.norm_pre, vit.num_prefix_tokens, vit.patch_embed.patch_size, last, mlp)


def _of_torchvision(vit: Any) -> PatchTokens | None:
    if not isinstance(vit.conv_proj, nn.Conv2d):
        return None
    last = vit.encoder.layers[-1]
    return PatchTokens(vit.encoder.dropout, 1, (vit.patch_size, vit.patch_size), last, last.mlp)


def _of_hugging_face(classifier: Any) -> PatchTokens:
    embeddings = classifier.vit.embeddings
    last = [each for each in classifier.vit.modules() if type(each).__name__ == "ViTLayer"][-1]
    return PatchTokens(embeddings, 1, tuple(embeddings.patch_embeddings.patch_size), last, getattr(last, "mlp", None))


_FAMILIES = (
    ("timm.models.vision_transformer", "VisionTransformer", _of_timm),
    ("torchvision.models.vision_transformer", "VisionTransformer", _of_torchvision),
    ("transformers.models.vit.modeling_vit", "ViTForImageClassification", _of_hugging_face),
)

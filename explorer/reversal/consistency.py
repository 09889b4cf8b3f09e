"""The contrastive loss: views of one image should lie closer to each other than to other images."""

import torch
from torch import Tensor
from torch.nn import functional as F

TEMPERATURE = 0.2


def consistency_loss(embeddings: Tensor, bank: Tensor, *, anchored: bool = False) -> Tensor:
    """InfoNCE for each image, from (N, V, D) unit vectors: the mean over its ordered pairs of views.

    With `anchored`, over only the pairs that start from the first view.

    The paper takes negatives from the other images in the batch. A fixed bank of clean embeddings
    lets a single image be reversed, and makes its result independent of its batch.
    """
    anchors = embeddings[:, :1] if anchored else embeddings
    positives = anchors @ embeddings.mT / TEMPERATURE
    negatives = (anchors @ bank.T / TEMPERATURE).logsumexp(2, keepdim=True)
    other_view = 1 - torch.eye(*positives.shape[1:], device=embeddings.device)
    return (F.softplus(negatives - positives) * other_view).sum((1, 2)) / other_view.sum()


def pair_loss(first: Tensor, second: Tensor) -> Tensor:
    """InfoNCE for fitting the head: each of N views must find its partner among N."""
    return F.cross_entropy(first @ second.T / TEMPERATURE, torch.arange(len(first), device=first.device))

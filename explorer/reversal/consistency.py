"""The contrastive loss: views of one image should lie closer to each other than to other images."""

import torch
from torch import Tensor
from torch.nn import functional as F

TEMPERATURE = 0.2


def consistency_loss(embeddings: Tensor, bank: Tensor) -> Tensor:
    """InfoNCE for each image, from (N, V, D) unit vectors: the mean over its ordered pairs of views.

    The paper takes negatives from the other images in the batch. A fixed bank of clean embeddings
    lets a single image be reversed, and makes its result independent of its batch.
    """
    views = embeddings.shape[1]
    positives = embeddings @ embeddings.mT / TEMPERATURE
    negatives = (embeddings @ bank.T / TEMPERATURE).logsumexp(2, keepdim=True)
    other_view = 1 - torch.eye(views, device=embeddings.device)
    return (F.softplus(negatives - positives) * other_view).sum((1, 2)) / (views * (views - 1))


def pair_loss(first: Tensor, second: Tensor) -> Tensor:
    """InfoNCE for fitting the head: each of N views must find its partner among N."""
    return F.cross_entropy(first @ second.T / TEMPERATURE, torch.arange(len(first), device=first.device))

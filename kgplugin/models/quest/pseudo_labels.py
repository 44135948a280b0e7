"""Pseudo labels for unstated triples, from a generator that is trained through the head's own gradient step.

    meta loss = L(other labelled triples; theta - rate * grad_theta [L(labelled) + weight * L(pseudo-labelled)])

The generator gives a bounded correction to the head's present opinion, so that its first labels are sensible ones.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.func import functional_call

from kgplugin.models.quest.bins import gaussian_log_targets, point_estimates
from kgplugin.models.quest.confidence_head import ConfidenceHead, Triples

_WEIGHT = 0.3
_INNER_RATE = 0.1


@dataclass(frozen=True)
class Labelled:
    triples: Triples
    confidences: Tensor  # float32 [batch]

    def __getitem__(self, rows: slice) -> "Labelled":
        return Labelled(self.triples[rows], self.confidences[rows])

    def loss(self, logits: Tensor, head: ConfidenceHead) -> Tensor:
        return head.losses(logits, gaussian_log_targets(self.confidences, head.sigma), self.confidences).mean()


def generate(head: ConfidenceHead, generator: ConfidenceHead, triples: Triples) -> Tensor:
    """Log distributions [batch, BINS]. Gradients reach the generator only."""
    with torch.no_grad():
        opinion = head(triples)
    return (opinion + generator(triples.detach()).tanh()).log_softmax(1)


def pseudo_loss(logits: Tensor, log_labels: Tensor, threshold: float, head: ConfidenceHead) -> Tensor:
    """Only labels whose likeliest bin is above the threshold count."""
    labels = log_labels.exp()
    losses = head.losses(logits, log_labels, point_estimates(labels, head.sigma))
    return _WEIGHT * (losses * (labels.amax(1) > threshold)).mean()


def meta_loss(
    head: ConfidenceHead,
    generator: ConfidenceHead,
    inner: Labelled,
    outer: Labelled,
    unlabelled: Triples,
    threshold: float,
) -> Tensor:
    """Differentiable in the generator's weights. The head itself is left as it was."""
    labels = generate(head, generator, unlabelled)
    loss = inner.loss(head(inner.triples), head) + pseudo_loss(head(unlabelled), labels, threshold, head)
    weights = dict(head.named_parameters())
    gradients = torch.autograd.grad(loss, list(weights.values()), create_graph=True)
    stepped = {name: weights[name] - _INNER_RATE * gradient for name, gradient in zip(weights, gradients, strict=True)}
    return outer.loss(functional_call(head, stepped, (outer.triples,)), head)

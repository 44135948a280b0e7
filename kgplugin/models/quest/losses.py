"""The smoothness term, the hinge form of the margin loss, and the learned weights of the two tasks."""

import torch
from torch import Tensor, nn

from kgplugin.models.complex.gradients import Batch, Gradients, multiply

_HINGE_NEGATIVES = 50


def dirichlet_energy(rows: Tensor, batch: Batch, confidences: Tensor) -> Tensor:
    """mean(s |e_h - e_t|^2). A batch is a uniform sample, so this estimates tr(E^T L E) / triples without bias.

    rows: [rows, width], the vectors of `batch.rows`. confidences: [batch].
    """
    differences = rows.index_select(0, batch.sources) - rows.index_select(0, batch.targets)
    return (confidences * differences.square().sum(1)).mean()


def hinge_gradients(entities: Tensor, relations: Tensor, batch: Batch, regularization: float) -> Gradients:
    """Of the published loss, s * max(0, margin + negative - own) summed over 50 negatives, with N3 regularisation."""
    rows, relations = entities[batch.rows].requires_grad_(), relations.detach().requires_grad_()
    source, target = rows.index_select(0, batch.sources), rows.index_select(0, batch.targets)
    relation = relations.index_select(0, batch.relations)
    queries = multiply(source, relation)
    negatives = torch.arange(min(_HINGE_NEGATIVES, len(batch.log_inclusion)), device=rows.device)
    shortfalls = batch.margin + queries @ rows[: len(negatives)].T - (queries * target).sum(1, keepdim=True)
    losses = (shortfalls.relu() * (negatives != batch.targets[:, None])).sum(1) * batch.weights
    decay = regularization * torch.cat([source, relation, target]).unflatten(1, (2, -1)).square().sum(1).pow(1.5).sum()
    return Gradients(losses.mean().item(), *torch.autograd.grad(losses.sum() + decay, [rows, relations]))


class TaskWeights(nn.Module):
    """Kendall et al. (2018): the sum over tasks of loss / (2 lambda^2) + log lambda."""

    def __init__(self) -> None:
        super().__init__()
        self.log_lambdas = nn.Parameter(torch.zeros(2))  # of the confidence task, then the ranking task

    def forward(self, losses: Tensor) -> Tensor:
        """losses: [2]"""
        # The floor bounds the weight of a task whose loss reaches zero.
        return ((losses + 1e-2) * (-2 * self.log_lambdas).exp() / 2 + self.log_lambdas).sum()

    def confidence_to_ranking(self) -> float:
        """The ratio of the two weights, which is all that Adagrad sees of them."""
        return (2 * (self.log_lambdas[1] - self.log_lambdas[0])).exp().item()

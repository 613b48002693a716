"""Trajectories: tokens' paths through the layers, projected onto their two principal components."""

import torch
from torch import Tensor
from torch.nn import functional

from inference.probes.lists import as_lists
from inference.probes.replayer import Replayer
from inference.questions import PathPoint, Paths, PathToken, TrajectoriesQuestion


def paths(replayer: Replayer, question: TrajectoriesQuestion) -> Paths:
    positions, labels = question.positions, replayer.labels()
    start = min(positions)
    places = [position - start for position in positions]
    per_layer = replayer.collect(lambda state: state["resid_post"][places], up_to=max(positions), start=start)
    states = torch.stack(per_layer, dim=1).float().cpu()
    coordinates, explained = project(functional.normalize(states, dim=-1) if question.normalize else states)
    return Paths(
        tokens=[PathToken(position, labels[position]) for position in positions],
        trajectories={
            str(position): [PathPoint(layer, x, y) for layer, (x, y) in enumerate(path)]
            for position, path in zip(positions, as_lists(coordinates), strict=True)
        },
        pca_explained_variance=as_lists(explained),
    )


def project(states: Tensor) -> tuple[Tensor, Tensor]:
    """[tokens, layers, hidden] -> coordinates [tokens, layers, 2] and explained variance [2].

    One PCA over all the points, centred and unscaled. Each axis points the way that makes its
    largest loading positive, so the same states always give the same picture.
    """
    points = states.flatten(0, 1).double()
    points = points - points.mean(dim=0)
    if len(points) > points.shape[1]:
        axes = torch.linalg.eigh(points.T @ points).eigenvectors.T.flip(0)[:2]
    else:
        axes = torch.linalg.svd(points, full_matrices=False).Vh[:2]
    axes = axes * axes.gather(1, axes.abs().argmax(dim=1, keepdim=True)).sign()
    coordinates = functional.pad(points @ axes.T, (0, 2 - len(axes)))
    explained = coordinates.square().sum(dim=0) / points.square().sum().clamp(min=1e-300)
    return coordinates.view(*states.shape[:2], 2), explained.clamp(max=1)

"""The MLPs that fit a field (an image, a PDE's solution, a 3D scene) as a PyTorch user would write them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from reference.layers import plain_mlp

LEVELS, FEATURES, ENTRIES = 16, 2, 2**15
CAMERA, RAY_POINTS, OCTAVES = 3, 32, 5


class HashGrid(nn.Module):
    """After Müller et al. (2022). The batch is its last dimension, along which the operators vectorise."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(LEVELS, FEATURES, ENTRIES).uniform_(-1e-4, 1e-4))
        cells = (16 * 1.5 ** torch.arange(LEVELS, dtype=torch.float64)).floor().view(-1, 1, 1)
        pitch = 2 ** (cells + 1).log2().ceil()
        self.cells, self.sides = nn.Buffer(cells.float()), nn.Buffer(torch.arange(2).view(2, 1))
        self.row_factors = nn.Buffer(torch.where(pitch * (cells + 1) <= ENTRIES, pitch.long(), 2654435761))

    def forward(self, points: Tensor) -> Tensor:
        places = self.cells * points.t().contiguous()
        corners = places.long()
        right, down = (places - corners).unbind(1)
        columns, rows = corners[:, :1] + self.sides, (corners[:, 1:] + self.sides) * self.row_factors
        entries = (columns.unsqueeze(1) ^ rows.unsqueeze(2)).bitwise_and_(ENTRIES - 1).view(LEVELS, 1, -1)
        weights = torch.stack((1 - right, right), 1).unsqueeze(1) * torch.stack(
            (1 - down, down), 1
        ).unsqueeze(2)
        features = self.table.gather(2, entries.expand(-1, FEATURES, -1)).view(LEVELS, FEATURES, 4, -1)
        return (features * weights.view(LEVELS, 1, 4, -1)).sum(2).flatten(0, 1).t()


def image_mlp(width: int, depth: int, activation: str) -> nn.Module:
    return nn.Sequential(HashGrid(), plain_mlp(LEVELS * FEATURES, width, depth, 3, activation))


def poisson_solution(points: Tensor) -> Tensor:
    return (math.pi * points[..., :1]).sin() * (2 * math.pi * points[..., 1:]).sin()


class Pinn(nn.Module):
    """Gives u, or in training its Laplacian in units of u, so that the squared error is the residual's."""

    def __init__(self, width: int, depth: int, activation: str) -> None:
        super().__init__()
        self.mlp = plain_mlp(3, width, depth, 1, activation)

    def forward(self, points: Tensor) -> Tensor:
        def derivative(values: Tensor) -> Tensor:
            return torch.autograd.grad(values.sum(), points, create_graph=True)[0]

        points = points.detach().requires_grad_() if self.training else points
        tent = 4 * points * (1 - points)
        free: Tensor = self.mlp(torch.cat((4 * points - 2, torch.ones_like(points[:, :1])), 1))
        u = free * tent[:, :1] * tent[:, 1:]
        if not self.training:
            return u
        slope = derivative(u)
        return (derivative(slope[:, 0])[:, :1] + derivative(slope[:, 1])[:, 1:]) / (-5 * math.pi**2)


class Nerf(nn.Module):
    """From a ray's origin and direction to its colour against white."""

    def __init__(self, width: int, depth: int, activation: str) -> None:
        super().__init__()
        self.mlp = plain_mlp(2 + 6 * OCTAVES, width, depth, 4, activation)
        self.depths = nn.Buffer(CAMERA - 1 + 2 * (torch.arange(RAY_POINTS).unsqueeze(1) + 0.5) / RAY_POINTS)
        self.frequencies = nn.Buffer(2.0 ** torch.arange(OCTAVES))

    def forward(self, rays: Tensor) -> Tensor:
        points = (rays[:, None, :3] + self.depths * rays[:, None, 3:]).flatten(0, 1)
        angles = (points.unsqueeze(2) * self.frequencies).flatten(1)
        field: Tensor = self.mlp(torch.cat((angles.sin(), angles.cos(), points.new_ones(len(points), 2)), 1))
        along = field.view(-1, RAY_POINTS, 4).float()
        thickness = functional.softplus(2 * along[..., :1] - 4)
        passed = thickness.cumsum(1)
        weights = (thickness - passed).exp() - (-passed).exp()
        return 1 + (weights * (along[..., 1:].sigmoid() - 1)).sum(1)

"""The surrogate reads these statistics of each pair of columns, given a guess at each column's parents.

They are sums over rows, and even in the sign of each column, so they do not depend on the order of the rows
or on a column's unit or direction. A column is regressed only on the rows in which it was not set. Pair
tensors are [tables, effects, causes].
"""

import math

import torch
from torch import Tensor

FEATURES = 28
OPENING_FEATURES = 5
_WAVES = 5
_SLOW_WAVES = 2
_RIDGE = 1e-7
_TINY = 1e-12


class PairStatistics:
    """The statistics of a batch of tables. `values` and `was_set` are [tables, rows, variables]."""

    def __init__(self, values: Tensor, was_set: Tensor) -> None:
        values, self.size = values.double().mT, values.shape[2]
        values = (values - values.mean(2, keepdim=True)) / values.std(2, keepdim=True).clamp(min=1e-150)
        self.was_set = was_set.mT.float()
        self.free = 1 - self.was_set
        self.counts = self.free.sum(2, keepdim=True).clamp(min=1)
        self.covariances = _covariances(values, was_set.mT)
        self.values = values.float().contiguous()
        self.waves, self.variety = _waves(self.values)
        self.eye = torch.eye(self.size, dtype=torch.bool, device=values.device)

    def opening(self) -> Tensor:
        """Describe each pair given all other columns, as [tables, effects, causes, OPENING_FEATURES]."""
        # The more columns for each row, the more the inverse needs holding down.
        shrink = (1e-2 * (self.size / self.counts) ** 8).clamp(max=0.1).unsqueeze(3)
        precision = torch.linalg.inv(self.covariances + shrink * self.eye)
        own = precision.diagonal(dim1=1, dim2=2).mT
        diagonal = precision.diagonal(dim1=2, dim2=3)
        alone = diagonal.diagonal(dim1=1, dim2=2).unsqueeze(2)
        share = (own**2 / (alone * diagonal)).float().clamp(0, 1 - 1e-6)
        gain = -(self.counts - self.size).clamp(min=1) * torch.log1p(-share)
        parts = [gain.log1p() / 2, share.sqrt(), alone.log().float() / 4, self.variety, self.counts.log() / 3]
        return torch.stack([part.expand_as(share) for part in parts], dim=3)

    def given(self, parents: Tensor) -> Tensor:
        """Describe each pair given these parents. [tables, effects, causes] -> [..., FEATURES]."""
        weights, share, unexplained = self._regress(parents)
        number = parents.sum(2, keepdim=True)
        freedom = (self.counts - number - 1).clamp(min=1)
        gain = -freedom * torch.log1p(-share)
        straight = self._centred(self.values - weights @ self.values)
        residuals, bends = self._bend(straight, parents)
        before, after = (self._mean(each**2).clamp(min=_TINY) for each in (straight, residuals))
        residuals = residuals * after.rsqrt()
        bends = bends**2 / after.unsqueeze(3)
        slow = bends[..., :_SLOW_WAVES].sum(3)
        fast = bends[..., _SLOW_WAVES:].sum(3)
        whole = gain + freedom * torch.log1p((slow + fast) / freedom)
        parts = [
            parents.float(),
            gain.log1p() / 2,
            torch.tanh((gain - 2 * self.counts.log()) / 6),
            share.sqrt(),
            weights.abs().log1p(),
            unexplained.log() / 4,
            # What turning the edge round would do to the likelihood.
            torch.asinh((gain - gain.mT) / 4) / 2,
            torch.asinh((whole - whole.mT) / 4) / 2,
            slow.log1p() / 2,
            fast.log1p() / 2,
            *self._dependence(residuals),
            *self._invariance(residuals),
            before.log() / 4,
            (after / before).log(),
            number.log1p(),
            self._mean(residuals**3).abs().log1p(),
            self._mean(residuals.abs()) * 4 - 3,
            self._mean(residuals**4).log1p() - 1.4,
            self.counts.log() / 3,
            torch.full_like(after, math.log(self.size) / 3),
        ]
        return torch.stack([part.expand_as(share) for part in parts], dim=3)

    def _regress(self, parents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Regress each effect on its parents. Return the weights, each cause's squared partial correlation
        given the other parents, and the share of each cause that they leave unexplained.
        """
        real, places = parents.double().topk(max(1, int(parents.sum(2).max())), dim=2)
        real = real.unsqueeze(3)
        most = places.shape[2]
        rows = real * self.covariances.gather(2, places.unsqueeze(3).expand(-1, -1, -1, self.size))
        among = real.mT * rows.gather(3, places.unsqueeze(2).expand(-1, -1, most, -1))
        inverse = torch.linalg.inv(among + torch.diag_embed(1 - real.squeeze(3)))
        slopes = inverse @ rows
        own = slopes.diagonal(dim1=1, dim2=3).mT
        left = (self.covariances.diagonal(dim1=2, dim2=3) - (slopes * rows).sum(2)).clamp(min=_RIDGE)
        shared = self.covariances.diagonal(dim1=1, dim2=2).mT - (own.unsqueeze(3) * rows).sum(2)
        noise = left.diagonal(dim1=1, dim2=2).unsqueeze(2)
        weights = torch.zeros_like(left).scatter(2, places, own)
        apart = torch.ones_like(left).scatter(2, places, 1 / inverse.diagonal(dim1=2, dim2=3))
        explained = weights**2 * apart
        share = torch.where(parents, explained / (explained + noise), shared**2 / (left * noise))
        share = share.masked_fill(self.eye, 0).float().clamp(0, 1 - 1e-6)
        return weights.float(), share, torch.where(parents, apart, left).float().clamp(min=_RIDGE)

    def _bend(self, residuals: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        """Return the residuals less the parents' curves (two descent steps), and each cause's curve."""
        chosen = parents.repeat_interleave(_WAVES, dim=2)
        fitted = torch.zeros_like(chosen, dtype=torch.float32)
        for _ in range(2):
            direction = chosen * (residuals @ self.waves.mT)
            change = self.free * (direction @ self.waves)
            # Short of the whole step by what five free numbers for each parent would take from noise.
            step = self._mean(residuals * change) / self._mean(change**2).clamp(min=_TINY)
            step = step * self.counts / (self.counts + _WAVES * parents.sum(2, keepdim=True))
            residuals = residuals - step * change
            fitted = fitted + step * direction
        return residuals, (fitted + residuals @ self.waves.mT).view(*parents.shape, _WAVES)

    def _dependence(self, residuals: Tensor) -> list[Tensor]:
        """Measure how the residuals depend on the causes and on each other, as true noise does not."""
        spread = self._scaled(residuals.abs())
        soft = self._scaled(residuals.mul(2).tanh())
        by_wave = ((spread @ self.waves.mT) ** 2).view(-1, self.size, self.size, _WAVES).sum(3)
        skew = soft - residuals * self._mean(soft * residuals)
        pairs = [(spread, self.values), (self._scaled(skew), self.values), (residuals, self.values)]
        pairs += [(residuals, residuals), (spread, spread)]
        squares = [by_wave, *((first @ second.mT) ** 2 / self.counts for first, second in pairs)]
        return [each.log1p() / 2 for each in squares]

    def _invariance(self, residuals: Tensor) -> list[Tensor]:
        """Measure how the residuals change when other columns are set, as a true mechanism's do not."""
        times = self.free @ self.was_set.mT
        level = ((residuals**2 @ self.was_set.mT + 0.5) / (times + 0.5)).log()
        pushes = self.was_set * self.values
        energy = self.free @ (pushes**2).mT
        response = (residuals @ pushes.mT) ** 2 / (energy + 0.1)
        return [times.log1p() / 2, level / 2, energy.log1p() / 2, response.log1p() / 2]

    def _mean(self, columns: Tensor) -> Tensor:
        return columns.sum(2, keepdim=True) / self.counts

    def _centred(self, columns: Tensor) -> Tensor:
        return self.free * (columns - self._mean(self.free * columns))

    def _scaled(self, columns: Tensor) -> Tensor:
        columns = self._centred(columns)
        return columns * self._mean(columns**2).clamp(min=1e-6).rsqrt()


def _covariances(values: Tensor, was_set: Tensor) -> Tensor:
    """Return, for each column, the covariance of all columns over the rows in which it was not set."""
    padded = torch.cat([values, torch.ones_like(values[:, :1])], dim=1)
    rows = was_set.any(dim=1).any(dim=0)
    tried = padded[:, :, rows]
    marks = was_set[:, :, rows]
    sums = (padded @ padded.mT).unsqueeze(1).repeat(1, values.shape[1], 1, 1)
    # In pieces, so that a long table of experiments needs no more memory than a short one.
    for part, marked in zip(torch.split(tried, 512, dim=2), torch.split(marks, 512, dim=2), strict=True):
        sums -= (part.unsqueeze(1) * marked.unsqueeze(2)) @ part.mT.unsqueeze(1)
    moments = sums / sums[..., -1:, -1:].clamp(min=1)
    covariances = moments[..., :-1, :-1] - moments[..., :-1, -1:] * moments[..., -1:, :-1]
    return covariances + _RIDGE * torch.eye(values.shape[1], device=values.device)


def _waves(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return a basis for curves, [tables, variables × waves, rows], and the share that each column can use.

    The waves are cosines of a column's ranks, orthonormal to each other and to the column itself.
    """
    ordered = values.sort(dim=2).values
    rows = values.shape[2]
    ranks = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)
    turns = torch.arange(1, _WAVES + 1, device=values.device).unsqueeze(1) * math.pi / (2 * rows)
    waves = torch.cos(ranks.unsqueeze(2) * turns)
    basis = [torch.full_like(values, rows**-0.5), values / max(1, rows - 1) ** 0.5]
    for wave in waves.unbind(2):
        for earlier in basis:
            wave = wave - earlier * (wave * earlier).sum(2, keepdim=True)
        length = wave.norm(dim=2, keepdim=True)
        basis.append(wave * (length > 1e-3 * rows**0.5) / length.clamp(min=_TINY))
    waves = torch.stack(basis[2:], dim=2)
    return waves.flatten(1, 2), waves.square().sum(3).mean(2, keepdim=True)

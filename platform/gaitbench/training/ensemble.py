"""A weighted sum of trained classifiers' log-probabilities, with weights that are fitted to validation scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gaitbench.radar.grid import Floats
from gaitbench.training.classifier import Classifier
from gaitbench.training.clips import Preprocessing
from gaitbench.training.fit_record import ENSEMBLE_MODEL
from gaitbench.training.gallery import Gallery
from gaitbench.training.metrics import Ints, compute_person_weights

MIN_LOG_PROBABILITY = -60.0
"""Stored probabilities are in fp32, so a member's lower values are not known exactly."""
WEIGHT_PENALTY = 0.5
"""The L2 penalty on the weights, divided by the number of people. With little data, it keeps them near equal."""
MIN_SHARE = 0.1
"""A member with less of the total weight is dropped, since it would add more cost than accuracy."""


class MemberWeight(NamedTuple):
    coefficient: float
    """The factor of the member's log-probabilities."""
    share: float
    """The member's fraction of the weight, once all scores have one scale. It is the factor of its similarities."""


def sum_log_probabilities[Array: (Floats, Tensor)](scores: Sequence[Array], weights: Sequence[MemberWeight]) -> Array:
    """Return the ensemble's logits for its members' log-probabilities `scores`."""
    terms = [weight.coefficient * s.clip(MIN_LOG_PROBABILITY) for s, weight in zip(scores, weights, strict=True)]
    return sum(terms[1:], terms[0])


def fit_member_weights(scores: Mapping[str, Floats], labels: Ints) -> dict[str, MemberWeight]:
    """Select and weigh members by minimising the cross-entropy, in which every person has the same weight.

    Args:
        scores: By candidate, its validation log-probabilities [clips, people].
        labels: Each clip's person index.
    """
    from scipy import optimize, special

    names, clip_weights = list(scores), compute_person_weights(labels)
    clip_weights /= clip_weights.sum()
    logits = np.stack([scores[name].clip(MIN_LOG_PROBABILITY) for name in names], axis=2).astype(float)
    logits -= logits.mean(1, keepdims=True)
    scales = np.sqrt(clip_weights @ np.square(logits).mean(1)) + 1e-6
    logits /= scales
    target_logits, penalty = clip_weights @ logits[np.arange(len(labels)), labels], WEIGHT_PENALTY / logits.shape[1]

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        fused = logits @ weights
        expected_logits = np.tensordot(special.softmax(fused, axis=1) * clip_weights[:, None], logits, 2)
        loss = clip_weights @ special.logsumexp(fused, axis=1) - target_logits @ weights + penalty * weights @ weights
        return float(loss), expected_logits - target_logits + 2 * penalty * weights

    is_member = np.ones(len(names), bool)
    while True:
        bounds = [(1e-3, None) if is_kept else (0, 0) for is_kept in is_member]
        weights = optimize.minimize(compute_loss, is_member / is_member.sum(), jac=True, bounds=bounds).x
        shares = weights / weights.sum()
        smallest = int(np.where(is_member, shares, np.inf).argmin())
        if shares[smallest] >= MIN_SHARE:
            indices = np.flatnonzero(is_member)
            return {names[i]: MemberWeight(float(weights[i] / scales[i]), float(shares[i])) for i in indices}
        is_member[smallest] = False


@dataclass(frozen=True, kw_only=True)
class EnsembleClassifier(Classifier):
    """Its `network` is the list of the members' networks, and its `preprocessing` keeps every row and frame.

    Its embedding joins the members' whitened embeddings, so its similarities are the weighted mean of theirs.
    """

    members: Sequence[Classifier]
    weights: Sequence[MemberWeight]

    @classmethod
    def combine(
        cls, members: Sequence[Classifier], weights: Sequence[MemberWeight], settings: Mapping[str, Any], row_count: int
    ) -> "EnsembleClassifier":
        """Return the ensemble of `members`, whose galleries have the same people.

        Args:
            members: Classifiers with the same clips and STFT window.
            weights: One for each member.
            settings: The ensemble's settings, which include that window.
            row_count: The number of rows of a spectrogram.
        """
        first, member_centroids = members[0], [member.gallery.centroids for member in members if member.gallery]
        centroids = _join_embeddings(member_centroids, weights)
        feature_count, mean, std = centroids.shape[1], first.preprocessing.mean, first.preprocessing.std
        return cls(
            model=ENSEMBLE_MODEL,
            settings=settings,
            person_count=first.person_count,
            clip_spec=first.clip_spec,
            preprocessing=Preprocessing(velocity_bins=row_count, frame_stride=1, mean=mean, std=std),
            network=nn.ModuleList(member.network for member in members),
            gallery=Gallery(
                mean=torch.zeros(feature_count), whitening_matrix=torch.eye(feature_count), centroids=centroids
            ),
            members=members,
            weights=weights,
        )

    def forward_with_embeddings(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        clips_db = clips * self.preprocessing.std + self.preprocessing.mean
        scores, embeddings = [], []
        for member, network in zip(self.members, self.network.children(), strict=True):
            assert member.gallery
            outputs = replace(member, network=network).forward_with_embeddings(
                member.preprocessing.transform_clips(clips_db)
            )
            logits, embedding = (output.cpu() for output in outputs)  # A gallery stays on the CPU.
            scores.append(member.compute_scores(logits, embedding)[0])
            embeddings.append(member.gallery.whiten_embeddings(embedding))
        return sum_log_probabilities(scores, self.weights), _join_embeddings(embeddings, self.weights)


def _join_embeddings(embeddings: Sequence[Tensor], weights: Sequence[MemberWeight]) -> Tensor:
    return torch.cat([w.share**0.5 * F.normalize(x) for x, w in zip(embeddings, weights, strict=True)], 1)

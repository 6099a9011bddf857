"""What training found out. It is saved with the weights."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self


@dataclass
class TrainingRecord:
    """A checkpoint stores it as a dictionary, from which any field may be absent.

    Attributes:
        trained_on: A fingerprint of each data set that the weights have learned from, by name.
        text_fingerprint: Of all the text that the latest training read, labelled or not.
        checkpoint_chosen_by: Which labels chose these weights, such as "source_dev".
        steps: How many optimiser steps the latest training had taken.
        dev_metrics: The figures of these weights on the dev data.
        threshold: The score from which a triggering model answers.
        sources: MAN's source forums, in the order of its private encoders.
        domains: MAN's forums, in the order of its discriminator's classes.
    """

    trained_on: dict[str, str] = field(default_factory=dict)
    text_fingerprint: str | None = None
    checkpoint_chosen_by: str | None = None
    steps: int | None = None
    dev_metrics: dict[str, float] = field(default_factory=dict)
    threshold: float | None = None
    sources: list[str] = field(default_factory=list)
    domains: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    def add_data(self, fingerprints: Mapping[str, str]) -> None:
        """List these data sets too. An earlier version of one stays, under a numbered name."""
        for name, fingerprint in fingerprints.items():
            earlier = self.trained_on.get(name, fingerprint)
            if earlier != fingerprint:
                versions = sum(other.startswith(f"{name} (version ") for other in self.trained_on)
                self.trained_on[f"{name} (version {versions + 1})"] = earlier
            self.trained_on[name] = fingerprint

"""The pictures of the page: outputs beside real partners, and the paper's Figure 3."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gazeprep.sampling import spread
from gazeprep.store.splits import source_split
from gazeprep.store.strip_file import StripFile

from ...data.datasets import LabelledStrips, Strips
from ...data.images import equalize_all
from ...data.pairs import NO_PARTNER
from ..measures import Measures, Scored, all_requests, angles_for, drawn_by, one_at_a_time, read
from ..requests import DrawnFile

_EXAMPLES = 4
Example = list[tuple[str, np.ndarray]]
"""Strips with their headings."""


@dataclass(frozen=True)
class Examples:
    models: Mapping[str, Scored]
    first_judge: Scored
    target: StripFile
    measures: Measures
    true_labels: bool

    def with_partners(self, subjects: list[str]) -> dict[str, list[Example]]:
        """Some of the very outputs that were scored, spread evenly and not chosen."""
        measures, strips, examples = self.measures, self._strips(), {}
        for kind, title in enumerate(("Any partner", "Same head pose")):
            partners = measures.partners[:, kind]
            if len(
                rows := self._rows(np.isin(measures.subjects, subjects) & (partners != NO_PARTNER))
            ):
                requests = all_requests(
                    measures.wanted[rows], measures.labels, measures.partners[rows]
                )
                real = "Real partner", strips.pixels(partners[rows])
                examples[title] = self._examples(self.models, rows, requests, 3 + kind, real)
        return examples

    def with_guides(self, subjects: list[str], source: StripFile) -> dict[str, list[Example]]:
        """Each factor alone, at the angles of a source strip. A file of requests cannot do this."""
        models = {name: m for name, m in self.models.items() if not isinstance(m, DrawnFile)}
        guides = LabelledStrips(source, source_split(source).train, self.target.equalized)
        rows = self._rows(np.isin(self.measures.subjects, subjects))
        chosen = guides.spread(len(rows))
        requests, real = one_at_a_time(guides.labels[chosen]), ("Guide", guides.pixels(chosen))
        turning = {name: m for name, m in models.items() if "head" in m.card.abilities}
        return {
            title: self._examples(able, rows, requests, at, real)
            for at, (title, able) in enumerate((("Gaze", models), ("Head", turning)), 1)
            if able
        }

    def _strips(self) -> Strips:
        """Those that were scored, in the order of the measures."""
        subjects = list(dict.fromkeys(self.measures.subjects.tolist()))
        return Strips(self.target, subjects, equalized=False)

    @staticmethod
    def _rows(is_eligible: np.ndarray) -> np.ndarray:
        return np.flatnonzero(is_eligible)[spread(is_eligible.sum(), _EXAMPLES)]

    def _examples(
        self,
        models: Mapping[str, Scored],
        rows: np.ndarray,
        requests: np.ndarray,
        shown: int,
        real: tuple[str, np.ndarray],
    ) -> list[Example]:
        strips = self._strips()
        pixels = strips.pixels(rows)
        readings = read(self.first_judge, pixels, strips.equalized)
        # Real strips are shown equalized if every output beside them is.
        equalizes = not strips.equalized and all(m.card.equalized for m in self.models.values())
        columns = [(name, equalize_all(p, equalizes)) for name, p in (("Input", pixels), real)]
        for name, model in models.items():
            estimated = angles_for(model, self.first_judge, readings)
            angles = self.measures.labels[rows] if self.true_labels else estimated
            generated, _ = drawn_by(
                model, pixels, requests[:, : shown + 1], strips.equalized, angles
            )
            if shown < generated.shape[1]:
                columns.append((name, generated[:, shown]))
        return [[(name, column[row]) for name, column in columns] for row in range(len(rows))]

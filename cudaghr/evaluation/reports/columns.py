"""What each score is called, what it means, and how it is written."""

from dataclasses import dataclass

from ..measures import SAME_HEAD


@dataclass(frozen=True)
class Column:
    heading: str
    meaning: str
    digits: int = 2
    higher_is_better: bool = False
    nothing_is_perfect: bool = False
    """Doing nothing scores 0 by definition, so it does not compete."""

    def number(self, value: float | None) -> str:
        return "-" if value is None else f"{value:.{self.digits}f}"

    def span(self, interval: list[float] | None, dash: str = "-") -> str:
        if interval is None:
            return ""
        return (" to " if interval[0] < 0 else dash).join(map(self.number, interval))


_COLUMNS = {
    "lpips": Column("LPIPS", "How different the output looks from the real partner.", 3),
    "psnr": Column(
        "PSNR", "How near its pixels are to the partner's, in decibels. Blur can raise it.", 1, True
    ),
    "ssim": Column("SSIM", "How much of the partner's local structure it has, up to 1.", 3, True),
    "identity": Column(
        "Identity",
        "How often the most similar real strip in the target is of the right person.",
        higher_is_better=True,
    ),
    "partner_gaze_error": Column(
        "Gaze vs partner", "Degrees between the judge's readings of its gaze and the partner's."
    ),
    "partner_head_error": Column(
        "Head vs partner", "Degrees between the judge's readings of its head and the partner's."
    ),
    "gaze_error": Column(
        "Gaze vs request",
        "Degrees between the judge's reading and the gaze that was asked for. "
        "An average eye can win this, so it decides nothing alone.",
    ),
    "head_error": Column(
        "Head vs request",
        "Degrees between the judge's reading and the head pose that was asked for.",
    ),
    "gaze_to_head": Column(
        "Gaze to head",
        "Degrees that the head moves when only the gaze should.",
        nothing_is_perfect=True,
    ),
    "head_to_gaze": Column(
        "Head to gaze",
        "Degrees that the gaze moves when only the head should.",
        nothing_is_perfect=True,
    ),
}


def column(score: str) -> Column:
    return _COLUMNS[score.removeprefix(SAME_HEAD)]

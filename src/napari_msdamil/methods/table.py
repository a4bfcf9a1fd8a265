"""The methods, each a row of either paper's table. Imports neither NumPy nor torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Paper:
    """The patches that a paper cuts, and the encoder and epochs with which it trains on their pixels."""

    patch_size: int
    scales: tuple[float, ...]
    encoder: str
    epochs: int


MS_DA_MIL = Paper(224, (0.5, 1.0), "vgg16.tv_in1k", 10)
ECDEDL = Paper(256, (0.91,), "mobilenetv2_100.ra_in1k", 256)


@dataclass(frozen=True)
class Method:
    """The model has one member for each of the `views` of the tissue. `pooling` names a `Pooling`."""

    about: str
    pooling: str = "attention"
    paper: Paper = MS_DA_MIL
    views: tuple[str, ...] = ("whole",)
    adversary: bool = False
    multi_scale: bool = False
    near_tumor: bool = False


def _of_ecdedl(about: str, *views: str) -> Method:
    return Method(about, "mean", ECDEDL, views, near_tumor=True)


TASK_NAMES = ("classification", "regression", "survival")

METHODS = {
    "ms-da-mil": Method("Attention at several scales, with an adversary.", adversary=True, multi_scale=True),
    "da-mil": Method("Attention at one scale, with an adversary.", adversary=True),
    "attention-mil": Method("Plain attention at one scale."),
    "patch": Method("Every patch takes its slide's label. A baseline.", "log-mean"),
    "direct": _of_ecdedl("The mean score of the patches near tumor.", "whole"),
    "tumor": _of_ecdedl("The mean score of patches that show only tumor.", "tumor"),
    "stroma": _of_ecdedl("The mean score of patches that show only stroma.", "stroma"),
    "ts-ensemble": _of_ecdedl("The tumor and the stroma model together (ECDEDL).", "tumor", "stroma"),
    "ts-ms-da-mil": Method(
        "MS-DA-MIL on tumor and on stroma, together.",
        views=("tumor", "stroma"),
        adversary=True,
        multi_scale=True,
        near_tumor=True,
    ),
}

"""Weights from the Hugging Face hub. Only configuration and weights are fetched, never code."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, HfHubHTTPError, LocalEntryNotFoundError

from napari_msdamil.core.untrusted import read_json
from napari_msdamil.encoding.table import WEIGHT_FILES, Row

CONFIG, PREPROCESSING = "config.json", "preprocessor_config.json"
GATED = (
    "Its maker must grant access: accept the terms at https://huggingface.co/{repo}, "
    "then log in on this machine with `hf auth login`."
)
TOKEN = "A fine-grained token also needs the permission to read public gated repositories."
BY_HAND = (
    "On a machine with internet access, download {files} from https://huggingface.co/{repo}, "
    "copy {them} here, and give the encoder as {source} (--encoder)."
)


def downloaded(repo: str, files: Sequence[str] = WEIGHT_FILES) -> Path | None:
    """Return the first of these files of `OWNER/NAME[@REVISION]` that is on this machine."""
    repo, _, revision = repo.partition("@")
    places = (try_to_load_from_cache(repo, file, revision=revision or None) for file in files)
    return next((Path(place) for place in places if isinstance(place, str)), None)


def is_here(row: Row) -> bool:
    return bool(downloaded(row.repo) and (row.from_timm or downloaded(row.repo, [CONFIG])))


def fetch(repo: str) -> Path:
    """Return the repository's weights, with its configuration beside them. If they are here, stay offline."""
    if (weights := downloaded(repo)) and weights.with_name(CONFIG).exists():
        return weights
    config = _download(repo, [CONFIG])
    if config and "model_type" in read_json(config.resolve()):
        _download(repo, [PREPROCESSING])
    if not (weights := config and _download(repo, WEIGHT_FILES)):
        raise ValueError(f"it does not have {CONFIG} and {' or '.join(WEIGHT_FILES)}")
    return weights


def advice(error: BaseException, repo: str, name: str, row: Row | None) -> str:
    """Say what to do about a download that failed."""
    repo = repo.partition("@")[0]
    gated = GATED.format(repo=repo)
    if _is_refusal(error):
        return f"{gated} {TOKEN}"
    if repo.startswith("timm/"):
        files = {"files": WEIGHT_FILES[0], "them": "it", "source": f"{name}=PATH/{WEIGHT_FILES[0]}"}
    else:
        source = f"{row.name}=FOLDER" if row else "FOLDER"
        files = {"files": "the weights and the .json files", "them": "them into a folder", "source": source}
    by_hand = BY_HAND.format(repo=repo, **files)
    return f"{gated} {by_hand}" if row and row.gated else by_hand


def _is_refusal(error: BaseException | None) -> bool:
    """The library reports a 403 as a failed connection, with the hub's answer as its cause."""
    if isinstance(error, HfHubHTTPError):
        return isinstance(error, GatedRepoError) or getattr(error.response, "status_code", None) == 403
    return error is not None and _is_refusal(error.__cause__)


def _download(repo: str, files: Sequence[str]) -> Path | None:
    """Return the first of these files that the repository has."""
    repo, _, revision = repo.partition("@")
    for file in files:
        with suppress(EntryNotFoundError):
            try:
                return Path(hf_hub_download(repo, file, revision=revision or None))
            except LocalEntryNotFoundError as error:  # it derives from the error that is passed over
                if _is_refusal(error):
                    raise PermissionError("the hub refused access") from error
                raise ConnectionError("the hub could not be reached") from error
    return None

"""From a model's name to a GGUF file on disk.

A name that was resolved once is resolved again without the network and without importing the
hub client. A file appears in the cache whole or not at all.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from shapecall.errors import ProviderError, UsageError, one_line

DEFAULT = "unsloth/Qwen3.5-4B-GGUF:Q4_K_M"
_TINY_REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TINY_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
_USUAL_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q8_0")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?")
_SHARD = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$", re.IGNORECASE)
_LISTING_TIMEOUT = 20


def require(*modules: str) -> None:
    if not all(find_spec(module) for module in modules):
        raise UsageError(
            "The embedded model needs the extra shapecall[local]. In a clone:"
            ' uv run --extra local ..., or pip install ".[local]".'
        )


def canonical(name: str) -> str:
    """One spelling for each model, so that two spellings share a server."""
    if _is_file_name(name):
        return os.path.abspath(os.path.expanduser(name))
    return name or DEFAULT


def locate(name: str) -> Path:
    """The file for a canonical name, downloaded first if need be."""
    if _is_file_name(name):
        return _own_file(Path(name))
    if name == "tiny":
        return _tiny()
    if match := _HUB_NAME.fullmatch(name):
        return _from_hub(name, repo=match[1], quant=match[2])
    raise UsageError(
        f"Unknown model 'local:{one_line(name, 100)}': "
        "use local, local:tiny, local:ORG/REPO[:QUANT] or local:path.gguf"
    )


def _is_file_name(name: str) -> bool:
    return name.lower().endswith(".gguf") and not (":" in name and _HUB_NAME.fullmatch(name))


def _own_file(path: Path) -> Path:
    shown = one_line(str(path), 300)
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise UsageError(f"Cannot read the model file {shown}: {error.strerror}") from None
    if magic != b"GGUF":
        raise UsageError(f"{shown} is not a GGUF model file")
    return path


def _tiny() -> Path:
    target = _cache() / "SmolLM2-135M-Instruct-Q8_0.gguf"
    if not os.path.isfile(target):
        require("huggingface_hub", "gguf", "safetensors")
        from shapecall.transport.local.convert import convert

        with _downloading(_TINY_REPO, advice=""):
            _listing(_TINY_REPO)  # With no network this fails at once; a download retries first.
            folder = _download(_TINY_REPO, _TINY_FILES).parent
        with _atomically(target) as draft:
            convert(folder, draft)
    return target


def _from_hub(name: str, repo: str, quant: str | None) -> Path:
    note = _cache() / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.path"
    if os.path.isfile(note) and os.path.isfile(known := os.fsdecode(note.read_bytes())):
        return Path(known)
    require("huggingface_hub")
    with _downloading(repo, advice=" For a small model to try things with, use local:tiny."):
        path = _download(repo, _choose(repo, _listing(repo), quant))
    with _atomically(note) as draft:
        draft.write_bytes(os.fsencode(path.absolute()))
    return path


def _listing(repo: str) -> list[str]:
    """The repository's files or, when the hub is out of reach, those downloaded before."""
    import huggingface_hub as hub

    try:
        info = hub.model_info(repo, timeout=_LISTING_TIMEOUT)
    except Exception as unreachable:
        try:
            folder = Path(hub.snapshot_download(repo, local_files_only=True))
        except OSError:
            raise unreachable from None
        return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
    return [file.rfilename for file in info.siblings or []]


def _choose(repo: str, files: list[str], quant: str | None) -> list[str]:
    """The shards of one quantisation, in order."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        # Projectors and importance matrices are GGUF files too, but no models.
        if _SHARD.search(file) and not re.search("mmproj|imatrix", file, re.IGNORECASE):
            models.setdefault(_SHARD.sub("", file), []).append(file)
    if not models:
        raise UsageError(f"{repo} has no GGUF model; look for a repository named {repo}-GGUF")
    for wanted in [_SHARD.sub("", quant)] if quant else _USUAL_QUANTS:
        ending = re.compile(rf"(^|[-._/]){re.escape(wanted)}$", re.IGNORECASE)
        if matches := [stem for stem in models if ending.search(stem)]:
            return models[min(matches, key=len)]
    if not quant and len(models) == 1:
        return next(iter(models.values()))
    choices = ", ".join(sorted({re.split("[-./]", stem)[-1] for stem in models}))
    raise UsageError(
        f"{repo} has no {quant or _USUAL_QUANTS[0]} file. "
        f"Use local:{repo}:QUANT with one of: {one_line(choices, 300)}"
    )


def _download(repo: str, files: list[str]) -> Path:
    """Fetch the files into the hub client's own cache, and give the path of the first."""
    from huggingface_hub import hf_hub_download

    paths = [hf_hub_download(repo, file) for file in files]
    return Path(paths[0])


@contextmanager
def _downloading(repo: str, advice: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # The hub client lets its HTTP library's own errors through.
        reason = one_line(str(error) or type(error).__name__, 240).rstrip(".")
        raise ProviderError(f"Could not download {repo}: {reason}.{advice}") from error


def _cache() -> Path:
    return platformdirs.user_cache_path("shapecall") / "models-v1"


@contextmanager
def _atomically(target: Path) -> Iterator[Path]:
    """Racing processes each write their own draft; the results are equal, so any may win."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix="draft-") as folder:
            draft = Path(folder, target.name)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(target)
    except Exception as error:
        # Windows does not replace a file that the winner of the race has open.
        if not (isinstance(error, PermissionError) and os.path.isfile(target)):
            raise ProviderError(f"Could not write {target}: {one_line(str(error), 200)}") from error

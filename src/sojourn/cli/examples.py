"""sojourn examples."""

from pathlib import Path

from sojourn.errors import SojournError

_PACKAGE = Path(__file__).parents[1]


def examples(folder: Path, /) -> None:
    """Copy the example models and studies into a folder. Files that are there already stay as they are.

    Parameters
    ----------
    folder
        It is made if it is missing.
    """
    # A wheel carries them inside the package, and a checkout beside it.
    sources = list(_PACKAGE.glob("examples/*.toml")) or list(_PACKAGE.parents[1].glob("examples/*.toml"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source in sorted(sources):
            if not (target := folder / source.name).exists():
                target.write_bytes(source.read_bytes())
            print(target)
    except OSError as error:
        raise SojournError(f"Cannot write to {folder}: {error.strerror}.") from error

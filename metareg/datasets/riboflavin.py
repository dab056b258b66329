"""The riboflavin data, which is downloaded on demand."""

import warnings
from os import PathLike
from pathlib import Path

import pandas as pd
lazy import pooch
lazy import rdata

from metareg.support.errors import InvalidDataError

URL = (
    "https://raw.githubusercontent.com/cran/hdi/"
    "3eb71fb52b3c0f5213b1283d5f0317b91f6a133a/data/riboflavin.RData"
)
SHA256 = "ff5c2257a46367992cfb329041ffb5fef77663761811fef8c55043c274d8d2c5"


def fetch_riboflavin(
    path: str | PathLike[str] | None = None,
    cache: str | PathLike[str] | None = None,
    url: str = URL,
) -> tuple[pd.DataFrame, pd.Series]:
    """Load the riboflavin data, which is downloaded and cached on first use.

    Parameters
    ----------
    path : str or path-like, optional
        A local copy of ``riboflavin.RData``, to read instead of downloading.
    cache : str or path-like, optional
        The download directory: by default ``$METAREG_DATA``, or the user's cache directory.
    url : str, optional
        A mirror. Whatever the source, the file's SHA-256 is checked.

    Returns
    -------
    X : DataFrame
        The expression of 4088 genes in 71 samples.
    y : Series
        The log rate of riboflavin production.

    References
    ----------
    Bühlmann, Kalisch & Meier (2014), Annu. Rev. Stat. Appl. 1:255-278. The data is from DSM, as
    distributed with the R package hdi.

    Examples
    --------
    >>> X, y = fetch_riboflavin()  # doctest: +SKIP
    """
    if path is None:
        store = pooch.create(
            cache or pooch.os_cache("metareg"),
            base_url="",
            env=None if cache else "METAREG_DATA",
            registry={"riboflavin.RData": SHA256},
            urls={"riboflavin.RData": url},
        )
        try:
            path = store.fetch("riboflavin.RData")
        except OSError as error:
            raise OSError(
                f"Could not download the riboflavin data ({type(error).__name__}). Save {url} in "
                f"{store.abspath}, or pass its path to fetch_riboflavin."
            ) from error
    elif pooch.file_hash(str(path)) != SHA256:
        raise InvalidDataError(
            f"path={str(path)!r} is not riboflavin.RData from {URL}: its SHA-256 differs."
        )
    # One column of the data frame is itself a matrix, which pandas cannot hold.
    with warnings.catch_warnings(action="ignore"):
        components = rdata.read_rda(Path(path), constructor_dict={})["riboflavin"]
    genes = components["x"].to_pandas().rename_axis(index=None, columns=None)
    return genes, pd.Series(components["y"], index=genes.index, name="y")

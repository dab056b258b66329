"""Small published tables, as distributed with R and its packages robustbase and MASS."""

import os
from importlib.resources import files

import pandas as pd

from metareg.support.checks import check_choice

_ROUSSEEUW_LEROY = "Rousseeuw & Leroy (1987)"
#: Where each table was published.
CITATIONS = {
    "aircraft": f"Office of Naval Research; {_ROUSSEEUW_LEROY}, p. 154",
    "airmay": f"Chambers et al. (1983); {_ROUSSEEUW_LEROY}, p. 86",
    "cement": "Woods, Steinour & Starke (1932), Ind. Eng. Chem. 24:1207-1214",
    "cloud": f"Draper & Smith (1969); {_ROUSSEEUW_LEROY}, p. 96",
    "coleman": f"Coleman et al. (1966); {_ROUSSEEUW_LEROY}, p. 79",
    "delivery": "Montgomery & Peck (1982), p. 116",
    "education": "Chatterjee & Price (1977), p. 108",
    "hbk": "Hawkins, Bradu & Kass (1984), Technometrics 26:197-208",
    "heart": f"Weisberg (1980); {_ROUSSEEUW_LEROY}, p. 103",
    "hills": "Atkinson (1986), Statistical Science 1:397-402",
    "kootenay": "Ezekiel & Fox (1959)",
    "lactic": f"Afifi & Azen (1979); {_ROUSSEEUW_LEROY}, p. 62",
    "longley": "Longley (1967), JASA 62:819-841",
    "milk": "Daudin, Duby & Trecourt (1988), Statistics 19:241-258",
    "pension": f"de Wit (1982); {_ROUSSEEUW_LEROY}, p. 76",
    "phosphor": f"Prescott (1975); {_ROUSSEEUW_LEROY}, p. 156",
    "pilot": f"Daniel & Wood (1971); {_ROUSSEEUW_LEROY}, p. 21",
    "salinity": "Ruppert & Carroll (1980), JASA 75:828-838",
    "SiegelsEx": "Emerson & Hoaglin (1983), p. 139",
    "stackloss": "Brownlee (1965), pp. 491-500",
    "starsCYG": f"{_ROUSSEEUW_LEROY}, p. 27",
    "telef": f"Belgian Statistical Survey; {_ROUSSEEUW_LEROY}, p. 26",
    "toxicity": "Maguna et al. (2003), Russ. J. Gen. Chem. 73:1792-1798",
    "wood": f"Draper & Smith (1966), as contaminated in {_ROUSSEEUW_LEROY}, p. 243",
}
_NAMES_BY_CASEFOLD = {name.casefold(): name for name in CITATIONS}
_EXCLUDED_COLUMNS = {"education": ["State", "Region"], "hills": ["race"]}
#: The zero-based rows that the sources describe as planted outliers or data-entry errors.
KNOWN_OUTLIERS = {"hbk": list(range(10)), "wood": [3, 5, 7, 18], "kootenay": [3]}


def names() -> list[str]:
    """List the built-in data sets.

    Returns
    -------
    list of str
        The names that `load` and `table` accept. `CITATIONS` gives each one's source.

    Examples
    --------
    >>> names()[:3]
    ['aircraft', 'airmay', 'cement']
    """
    return list(CITATIONS)


def built_in(source: object) -> str | None:
    """Find the built-in data set that a name refers to.

    Parameters
    ----------
    source : object
        A name in any letter case, or a path. An existing file takes precedence over a data set.

    Returns
    -------
    str or None
        The data set's name as `names` spells it, or None.

    Examples
    --------
    >>> built_in("STARSCYG")
    'starsCYG'
    """
    if not isinstance(source, str) or os.path.isfile(source):
        return None
    return _NAMES_BY_CASEFOLD.get(source.casefold())


def table(name: str) -> pd.DataFrame:
    """Load a built-in data set as one frame.

    Parameters
    ----------
    name : str
        One of `names()`, in any letter case.

    Returns
    -------
    DataFrame
        The predictors and then the response, with any missing values left in.

    Examples
    --------
    >>> table("stackloss").shape
    (21, 4)
    """
    name = _NAMES_BY_CASEFOLD.get(name.casefold(), name)
    check_choice("data set", name, CITATIONS)
    with files(__package__).joinpath("tables", f"{name}.csv").open() as file:
        return pd.read_csv(file).drop(columns=_EXCLUDED_COLUMNS.get(name, []))


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Load the complete rows of a built-in data set as X and y.

    Parameters
    ----------
    name : str
        One of `names()`, in any letter case.

    Returns
    -------
    X : DataFrame
        The predictors.
    y : Series
        The response.

    Examples
    --------
    >>> X, y = load("stackloss")
    >>> X.shape, y.name
    ((21, 3), 'stack.loss')
    """
    complete = table(name).dropna()
    return complete.iloc[:, :-1], complete.iloc[:, -1]

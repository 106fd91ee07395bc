"""What `help`, an editor and a type checker see of the public names."""

import inspect
import re
import subprocess
import sys
from typing import get_args

import pytest

import sojourn as sj
from sojourn.families.links import LINKS, LinkName

BUILT_IN = [
    item
    for item in (getattr(sj, name) for name in sj.__all__)
    if inspect.isclass(item) and issubclass(item, sj.Family) and item is not sj.Family
]
REQUIRED = {
    sj.Binomial: ("y", 3),
    sj.Mixture: (sj.Normal("y"),),
    sj.Multinomial: (["a", "b"],),
    sj.MultivariateNormal: (["a", "b"],),
}
RIGHT = """
import sojourn as sj
fit = sj.Model(2, [sj.Normal("y", shared="sd", ar=1), sj.Poisson("n", zero_inflated=True)]).fit([], [1, 2])
fit.decode(method="local")
sj.Gamma("y", links={"mean": "inverse"})
sj.Parameter("scale", "log")
"""
CONFIG = """
[mypy]
follow_imports = silent
# Reading these would take most of the time.
[mypy-numpy.*,scipy.*,pandas.*,matplotlib.*,numba.*,llvmlite.*,pyarrow.*,rich.*,xarray.*,dask.*,distributed.*,arviz.*,arviz_stats.*,jinja2.*,babel.*,PIL.*,polars.*]
follow_imports = skip
follow_imports_for_stubs = True
"""
WRONG = """\
sj.Modle(2, sj.Normal("y"))
sj.Normal("y", shard="sd")
sj.Poisson("y", mean="x")
sj.Categorical("y", censored_below=0)
sj.Gamma("y", links={"mean": "invers"})
sj.MultivariateNormal(["a", "b"], "diag")
fit.decode(method="vitrebi")
fit.predict([])
sj.Model(2, sj.Normal("y")).select([], criterion="dic")
sj.Model(2, sj.Normal("y")).select([], strats=1)
"""


@pytest.mark.parametrize("family", BUILT_IN)
def test_a_family_names_every_argument_with_its_default(family):
    required, parameters = REQUIRED.get(family, ("y",)), inspect.signature(family).parameters
    plain = family(*required)
    defaults = {name: item.default for name, item in list(parameters.items())[len(required) :]}
    assert inspect.Parameter.empty not in defaults.values()
    assert family(*required, **defaults) == plain
    own = ["weights"] if family is sj.Mixture else [p.name for p in plain.parameters if not p.source]
    assert {"shared", "links", *own} <= set(parameters)
    for name in own:
        assert family(*required, **{name: "x"}).formulas == {name: "x"}


def test_the_type_of_a_link_lists_the_links():
    assert get_args(LinkName) == tuple(LINKS)


def test_mypy_catches_misspelt_names_and_choices(tmp_path):
    (tmp_path / "script.py").write_text(RIGHT + WRONG)
    (tmp_path / "mypy.ini").write_text(CONFIG)
    command = [sys.executable, "-m", "mypy", "script.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    first = RIGHT.count("\n") + 1
    flagged = {int(line) for line in re.findall(r"^script\.py:(\d+): error", output, re.M)}
    assert flagged == set(range(first, first + WRONG.count("\n"))), output

"""The disk cache, mostly on a small package with a copy of the decorators, which compiles fast."""

import importlib
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.extending import is_jitted

import metareg
from metareg.kernels import compiler, disk_cache

TOY = {
    "__init__.py": "",
    "constants.py": "OFFSET = 1",
    "cli/main.py": "",
    "a/b/c/callee.py": """
from toy.a.b.compiler import kernel
from toy.constants import OFFSET

@kernel
def shift(x):
    return x + OFFSET
""",
    "caller.py": """
from typing import NamedTuple
from toy.a.b.c.callee import shift
from toy.a.b.compiler import allocating_kernel, compiled_methods

@compiled_methods
class State(NamedTuple):
    x: int

    def value(self):
        return self.x

class Holder(NamedTuple):
    state: State

@allocating_kernel
def doubled(state):
    return 2 * state.value()

@allocating_kernel
def score(holder):
    return shift(holder.state.value())
""",
}
SCORE = """
from toy.caller import Holder, State, score
print(score(Holder(State(10))), len(score.stats.cache_hits))
"""
USERS_PROBLEM = """
from typing import NamedTuple
import numpy as np
from metareg.kernels.compiler import compiled_methods
from metareg.problems.base import CompiledProblem

@compiled_methods
class Count(NamedTuple):
    mask: np.ndarray

    def propose(self, first, second):
        return 2.0 * self.mask[0]

class Mine(CompiledProblem):
    def _build_moves(self):
        return Count(np.zeros(self.n, dtype=bool))

def objective():
    return Mine(np.arange(4.0)[:, None], np.ones(4), h=3).objective([1, 0, 0, 0])
"""


def run_script(code, directory):
    """Return the stdout of `code` in a new process. Bytecode is off: it can miss a quick edit."""
    path = str(Path(metareg.__file__).parents[1])
    process = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def replace_in_file(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def read_cache_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*.nb[ic]")}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name, text in TOY.items():
        path = tmp_path / "toy" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    for module in (compiler, disk_cache):
        source = Path(module.__file__)
        text = source.read_text().replace("metareg.kernels.disk_cache", "toy.a.b.disk_cache")
        (tmp_path / "toy/a/b" / source.name).write_text(text)
    return tmp_path


def test_editing_a_callee_or_a_constant_invalidates_the_cache(toy):
    assert run_script(SCORE, toy) == "11 0"
    first = read_cache_files(toy)
    (toy / "toy/cli/main.py").write_text("# Nothing compiled can depend on this file.")
    assert run_script(SCORE, toy) == "11 1"
    replace_in_file(toy / "toy/a/b/c/callee.py", "x + OFFSET", "x - OFFSET")
    assert run_script(SCORE, toy) == "9 0"
    replace_in_file(toy / "toy/constants.py", "1", "3")
    assert run_script(SCORE, toy) == "7 0"
    last = read_cache_files(toy)
    assert len(last) == len(first) == 4
    assert not last.keys() & first.keys()


def corrupt_middle(content):
    """Zero a range of bytes. Inside the machine code of a data file, unpickling still succeeds."""
    start = len(content) // 8
    return content[:start] + bytes(start) + content[2 * start :]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc", "*-checksum"])
@pytest.mark.parametrize("corrupt", [lambda content: content[: len(content) // 2], corrupt_middle])
def test_corrupt_cache_files_are_recompiled_and_replaced(toy, pattern, corrupt):
    assert run_script(SCORE, toy) == "11 0"
    for path in toy.rglob(pattern):
        path.write_bytes(corrupt(path.read_bytes()))
    assert [run_script(SCORE, toy) for _ in range(2)] == ["11 0", "11 1"]


def test_a_method_is_compiled_once_for_two_callers(toy):
    count = """
from numba.core import event
from toy.caller import Holder, State, doubled, score
with event.install_recorder("numba:compile") as recorder:
    print(score(Holder(State(10))), doubled(State(10)))
names = [each.data["dispatcher"].__name__ for _, each in recorder.buffer if each.is_start]
print(names.count("value"))
"""
    assert run_script(count, toy).split() == ["11", "20", "1"]


def test_ctrl_c_in_a_callback_of_llvm_is_not_lost(toy):
    interrupt = """
import signal
from numba.core.registry import cpu_target
from toy.caller import Holder, State, score
signal.signal(signal.SIGINT, signal.default_int_handler)
cpu_target.target_context.refresh()
engine = cpu_target.target_context.codegen()._engine
engine.set_object_cache(lambda *_: signal.raise_signal(signal.SIGINT), lambda _: None)
try:
    score(Holder(State(10)))
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_script(interrupt, toy) == "interrupted"


def test_user_subclass_and_kernel_are_not_cached(toy):
    (toy / "mine.py").write_text("""
from toy.a.b.compiler import compiled_methods, kernel
from toy.caller import Holder, State, score

@kernel
def times(x, factor):
    return x * factor

for factor in (2, 3):  # As when a notebook's cell is edited and run again.
    @compiled_methods
    class Mine(State):
        def value(self):
            return times(self.x, factor)

    print(score(Holder(Mine(10))))
""")
    run_script(SCORE, toy)
    before = read_cache_files(toy)
    assert run_script("import mine", toy).split() == ["21", "31"]
    assert read_cache_files(toy) == before


def test_user_problem_is_recompiled_after_an_edit_and_does_not_break_later_fits(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_PROBLEM)
    assert run_script("import mine; print(mine.objective())", tmp_path) == "2.0"
    replace_in_file(tmp_path / "mine.py", "2.0", "3.0")
    assert run_script("import mine; print(mine.objective())", tmp_path) == "3.0"
    (tmp_path / "elsewhere").mkdir()
    fit = "import metareg; print(len(metareg.fit(*metareg.datasets.load('hbk')).outliers))"
    assert run_script(fit, tmp_path / "elsewhere") == "10"


def test_kernels_run_uncached_without_numbas_internals(toy):
    remove = """
from numba.core import caching, cpu
saved = caching.FunctionCache, cpu.CPUTargetOptions
del caching.FunctionCache, cpu.CPUTargetOptions
from toy.caller import score
assert not {"_nrt", "no_cfunc_wrapper"} & score.targetoptions.keys()
caching.FunctionCache, cpu.CPUTargetOptions = saved  # This release itself needs them to compile.
"""
    assert run_script(remove + SCORE, toy) == "11 0"
    assert not read_cache_files(toy)


def test_every_kernel_is_cached_and_sets_the_reference_counting_option():
    names = [module.name for module in pkgutil.walk_packages(metareg.__path__, "metareg.")]
    sources = [name for name in names if not name.endswith(("__main__", ".cluster"))]
    found = [value for name in sources for value in vars(importlib.import_module(name)).values()]
    kernels = list(filter(is_jitted, found))
    assert len(kernels) > 20
    for each in kernels:
        assert each.stats.cache_path, each
        assert "_nrt" in each.targetoptions, each


@pytest.mark.integration
def test_objectives_are_identical_whether_kernels_are_compiled_or_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    code = """
import numpy as np, metareg
problem = metareg.problems.LTS(*metareg.datasets.load("wood"))
print([problem.objective(mask) for mask in problem.sample(np.random.default_rng(0), 20)])
"""
    assert run_script(code, tmp_path) == run_script(code, tmp_path)


@pytest.mark.parametrize("enabled", [True, False])
def test_compiling_restores_the_garbage_collector(tmp_path, monkeypatch, enabled):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    code = f"""
import gc, numpy as np
from metareg.kernels.linalg import back_substitute
gc.{"enable" if enabled else "disable"}()
back_substitute(np.eye(2), np.ones(2))
print(gc.isenabled())
"""
    assert run_script(code, tmp_path) == str(enabled)

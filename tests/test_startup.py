"""What a new process imports, and where it keeps its kernels."""

import os
import subprocess
import sys
from importlib import import_module

import pytest

import comove
from comove_cli import main, precompile
from comove_cli.targets import targets
from comove_services.config.pipeline import parse_config

KERNEL = """
from comove.kernels.jit import kernel

@kernel
def double(value):
    return 2 * value

print(double(21), sum(double.stats.cache_hits.values()))
"""


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True, check=True)


def imported(*arguments):
    lines = python("-X", "importtime", "-m", "comove_cli", *arguments).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_every_public_name_is_there():
    for name in comove.__all__:
        value = getattr(comove, name)
        assert value is getattr(import_module(value.__module__), name)
    assert "find_pairs" in dir(comove)
    with pytest.raises(AttributeError, match="find_nothing"):
        _ = comove.find_nothing


def test_a_command_imports_only_what_it_uses(tmp_path):
    assert not imported("--help") & {"numpy", "numba", "polars"}
    (tmp_path / "a.csv").write_text("a,b\n1,2\n2,5\n4,6\n")
    modules = imported("search", tmp_path / "a.csv", "--like", "a")
    assert "numba" in modules
    assert not modules & {"scipy._lib", "faiss", "comove.discords", "comove_services"}


@pytest.fixture
def read_only_kernel(tmp_path):
    (tmp_path / "__pycache__").touch()  # Unlike permissions, a file in the folder's place stops root too.
    (tmp_path / "kernel.py").write_text(KERNEL)
    return tmp_path / "kernel.py"


def test_a_read_only_install_caches_in_the_users_folder(read_only_kernel, tmp_path):
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    assert [python(read_only_kernel, **home).stdout for _ in range(2)] == ["42 0\n", "42 1\n"]


def test_with_nowhere_to_cache_it_runs_and_names_the_remedy(read_only_kernel):
    done = python(read_only_kernel, **dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(read_only_kernel)))
    assert done.stdout == "42 0\n"
    assert "set NUMBA_CACHE_DIR" in done.stderr


def test_a_kernel_is_compiled_again_only_when_a_file_that_it_uses_changes(tmp_path):
    (package := tmp_path / "comove_example").mkdir()
    define = "from comove.kernels.jit import kernel\n{}\n@kernel\ndef run(value):\n    return {}\n".format
    sources = {
        "constants": "FACTOR = 2",
        "inner": define("from comove_example.constants import FACTOR", "FACTOR * value"),
        "outer": define("from comove_example import inner", "inner.run(value) + 1"),
        "apart": define("", "-value"),
    }
    for name, source in sources.items():
        (package / f"{name}.py").write_text(source)
    (script := tmp_path / "script.py").write_text(
        "from comove_example import apart, outer\n"
        "for run in outer.run, apart.run: print(run(10), 'cached' if run.stats.cache_hits else 'compiled')"
    )
    assert python("-B", script).stdout == "21 compiled\n-10 compiled\n"
    assert python("-B", script).stdout == "21 cached\n-10 cached\n"
    (package / "constants.py").write_text("FACTOR = 3")
    assert python("-B", script).stdout == "31 compiled\n-10 cached\n"


def test_a_cache_that_names_a_class_which_has_gone_is_passed_over(tmp_path):
    (tmp_path / "inner.py").write_text("from comove.kernels.jit import kernel\nfirst = kernel(lambda pair: pair.a)")
    for name in ("Old", "New"):
        (tmp_path / "kinds.py").write_text(f"import collections\n{name} = collections.namedtuple('{name}', 'a b')")
        (tmp_path / "script.py").write_text(f"import inner, kinds\nprint(inner.first(kinds.{name}(1, 2)))")
        assert python("-B", tmp_path / "script.py").stdout == "1\n"


def test_kernels_that_were_compiled_beforehand_serve_every_kind_of_cpu(tmp_path):
    (file := tmp_path / "a.csv").write_text("a,b\n1,2\n2,5\n4,6\n")
    command, kernels = f"search {file} --like a", tmp_path / "kernels"
    python("-m", "comove_cli.precompile", kernels, command)
    # This CPU's own choice, and the least target, which it can run too.
    for number, target in enumerate([{}, targets()[-1]]):
        image = {"COMOVE_KERNELS": str(kernels), "NUMBA_CACHE_DIR": str(tmp_path / str(number))}
        done = python("-m", "comove_cli", *command.split(), **image, **target)
        assert "b,0.891042111" in done.stdout and "Compiling" not in done.stderr


def test_the_image_is_built_with_a_config_and_options_that_exist():
    assert parse_config(precompile.MONITORS).correlation
    for name, *arguments in map(str.split, precompile.COMMANDS):
        assert main.comove.get_command(None, name).make_context(name, arguments).params

"""Find a user's function from its name, and what it computes from that name."""

import importlib
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Callable
from functools import reduce, wraps
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from logitcheck.host.errors import CannotCheck
from logitcheck.model.operations import OPS

Function = Callable[..., Any]

# With one of these words, the name is that of some other function of the operation.
_OTHERWISE = re.compile(
    r"(^|_)(backwards?|bwd?|bprop|back|grad\w*|[jv][jv]p|jacobian|deriv\w*|prime|sampled|gumbel"
    r"|binary|sigmoid|inverse|inv|relative|soft(?!_?max)|hierarchical|adaptive|attention|attn"
    r"|(re|up|down|sub)_?sampl\w*)(_|\d|$)"
)


def op_in_name(target: str) -> str | None:
    """What a function's name says that it computes, if it leaves no doubt."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", target.rpartition(":")[2]).lower()
    if target.endswith(".backward"):  # it takes what its forward pass saved, not the logits
        return None
    words = re.sub(r"kl_?div(?!ergence)", "kl_divergence", words)
    letters, said = words.replace("_", ""), set()
    for op in sorted(OPS, key=len, reverse=True):  # `log_softmax` does not also say `softmax`
        if (word := op.replace("_", "")) in letters:
            letters = letters.replace(word, " ")
            said.add(op)
    if len(said) > 1 and "logsumexp" not in said:  # the others are built on these
        said -= {"softmax", "log_softmax", "filter" if "sample" in said else ""}
    if said == {"softmax"} and re.search(r"log(?!it)|loss|nll|xent", letters):
        return None
    others = re.sub(rf"(?<![a-z])({'|'.join(said)})(?![a-z])", "", words)
    return said.pop() if len(said) == 1 and not _OTHERWISE.search(others) else None


def find(target: str, option: str = "--call") -> Function:
    """`module:function` or `file.py:function`."""
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise CannotCheck(f"{option} takes module:function or file.py:function, not {target}")
    module = _run_file(Path(place)) if place.endswith(".py") else _import(place)
    try:
        function: Function = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise CannotCheck(f"{place} has no {name}") from None
    is_class = inspect.isclass(function) and option == "--call" and not _autograd_class(function)
    if is_class or not callable(function):
        raise CannotCheck(f"{target} is not a function; for a class, name an instance of it")
    return function


def _autograd_class(function: Any) -> Any:
    """The torch.autograd.Function that this is, or is the `apply` of."""
    owner = (
        getattr(function, "__self__", None)
        if getattr(function, "__name__", "") == "apply"
        else function
    )
    torch = sys.modules.get("torch")
    is_one = torch and inspect.isclass(owner) and issubclass(owner, torch.autograd.Function)
    return owner if is_one else None


def with_parameters(function: Function) -> Function:
    """An autograd.Function's `apply` hides those of `forward`, and may take no keywords."""
    if not (owner := _autograd_class(function)):
        return function
    has_context = owner.setup_context is sys.modules["torch"].autograd.Function.setup_context
    signature = inspect.Signature(
        list(inspect.signature(owner.forward).parameters.values())[has_context:]
    )

    @wraps(owner.forward)
    def apply(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        count = max(
            len(arguments),
            *(list(signature.parameters).index(name) + 1 for name in bound.arguments),
        )
        bound.apply_defaults()
        return owner.apply(*bound.args[:count])

    apply.__signature__ = signature  # type: ignore[attr-defined]
    return apply


def distrust_bytecode() -> None:
    """Python's cache misses an edit of the same size in the same second, so the user's own
    modules are compiled afresh."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        if loader.path.startswith(installed):
            return cached(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _import(name: str) -> Any:
    if re.search(r"[/\\]|^\.|\.(so|dylib|dll)$", name):
        raise CannotCheck(
            f"{name} is neither a module's name nor a .py file. To call a C library, wrap it "
            "with ctypes, as docs/python.md shows."
        )
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise CannotCheck(
            f"{error}. Install logitcheck and the function's packages in one environment; "
            f"this one is {sys.prefix}"
        ) from None


def _run_file(file: Path) -> Any:
    if not file.is_file():
        raise CannotCheck(f"there is no file {file}")
    loaded = sys.modules.get(file.stem)
    if getattr(loaded, "__file__", None) == str(file.absolute()):  # it holds the converter too
        return loaded
    sys.path.insert(0, str(file.absolute().parent))
    spec = spec_from_file_location(file.stem, file.absolute())
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    spec.loader.exec_module(module)
    return module

"""Tells mypy which hook belongs to which call. It claims none in code that does not use dfpy."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from mypy.nodes import SymbolNode, TypeInfo
from mypy.options import Options
from mypy.plugin import (
    AnalyzeTypeContext,
    AttributeContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
    Plugin,
    ReportConfigContext,
)
from mypy.types import CallableType, FunctionLike, Type

from dfpy.mypy import _flow, _generics, _rules
from dfpy.mypy._hooks import CALLABLES, TENSOR_METHODS, Rule
from dfpy.mypy._internals import AfterChecking
from dfpy.mypy._sizes import MUL
from dfpy.mypy._tensors import CORE


class DfpyPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._flow_pass = AfterChecking(_flow.check)

    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[FunctionSigContext], FunctionLike] | None:
        if rule := CALLABLES.get(fullname):
            return rule.signature
        signatures = self._users_signatures(fullname)
        return _generics.bind_sizes if any(map(_generics.takes_sizes, signatures)) else None

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        if fullname == AfterChecking.TRIGGER:
            return self._flow_pass.run
        self._schedule_flow_pass()
        if rule := CALLABLES.get(fullname):
            return rule.result
        signatures = self._users_signatures(fullname)
        return _generics.multiply_out if any(map(_generics.gives_products, signatures)) else None

    def get_method_signature_hook(
        self, fullname: str
    ) -> Callable[[MethodSigContext], FunctionLike] | None:
        rule, signatures = self._method(fullname)
        if rule:
            return rule.signature
        return _generics.bind_sizes if any(map(_generics.takes_sizes, signatures)) else None

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        self._schedule_flow_pass()
        rule, signatures = self._method(fullname)
        if rule:
            return rule.result
        return _generics.multiply_out if any(map(_generics.gives_products, signatures)) else None

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        self._schedule_flow_pass()
        return _rules.views.transpose if fullname == "dfpy._tensor.views.Views.T" else None

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        return _generics.analyze_product if fullname == MUL else None

    def report_config_data(self, ctx: ReportConfigContext) -> str:
        # mypy notices a change in a plugin's first file only.
        return _source_digest()

    def _is_in_use(self) -> bool:
        return self._modules is not None and "dfpy._tensor.core" in self._modules

    def _schedule_flow_pass(self) -> None:
        """Being asked for a hook shows which body mypy is checking, and shadows no other plugin."""
        if self._is_in_use():
            self._flow_pass.note_current_body()

    def _node(self, fullname: str) -> SymbolNode | None:
        if not self._is_in_use() or fullname.startswith(("builtins.", "typing.", "numpy.")):
            return None
        symbol = self.lookup_fully_qualified(fullname)
        return symbol.node if symbol else None

    def _users_signatures(self, fullname: str) -> list[CallableType]:
        return _generics.signatures_of(self._node(fullname))

    def _method(self, fullname: str) -> tuple[Rule | None, list[CallableType]]:
        """The method's rule if it is dfpy's, and otherwise its signatures."""
        # mypy names the receiver's class, which may only inherit the method.
        receiver_name, _, name = fullname.rpartition(".")
        receiver = self._node(receiver_name)
        owner = receiver.get_containing_type_info(name) if isinstance(receiver, TypeInfo) else None
        if owner is None:
            return None, []
        if not owner.fullname.startswith("dfpy."):
            return None, _generics.signatures_of(owner.names[name].node)
        if owner.has_base(CORE):
            return TENSOR_METHODS.get(name), []
        return CALLABLES.get(f"{owner.fullname}.{name}"), []


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("mypy/**/*.py"), *package.glob("_shapes/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

from dfpy._jit.cpu.lowering import Lowering, Stage
from dfpy._jit.graph import Graph


def in_stages(graph: Graph, lowering: Lowering) -> list[Stage]:
    return [lowering.lower(step) for step in graph.steps]

"""import-linter checks siblings. This also catches a package and its own subpackage importing each other."""

from collections import defaultdict
from graphlib import TopologicalSorter

import grimp


def test_no_two_packages_import_each_other():
    graph, imports = grimp.build_graph("comove", "comove_services", "comove_cli", cache_dir=None), defaultdict(set)

    def package(module):
        return module if graph.find_children(module) else module.rpartition(".")[0]

    for module in graph.modules:
        imports[package(module)] |= set(map(package, graph.find_modules_directly_imported_by(module))) - {
            package(module)
        }
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("comove.windows") < order.index("comove.pairs") < order.index("comove_services.stages")

"""The package's shape: small folders, and no cycle of imports."""

from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import napari_msdamil


def test_no_folder_has_more_than_16_modules():
    folders = {path.parent for path in Path(napari_msdamil.__file__).parent.rglob("*.py")}
    assert [folder.name for folder in folders if len(list(folder.glob("[!_]*.py"))) > 16] == []


def test_no_modules_import_each_other_in_a_cycle():
    """Imports within functions and for type checking count too."""
    graph = grimp.build_graph("napari_msdamil", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)

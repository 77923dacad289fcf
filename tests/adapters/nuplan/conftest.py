import pytest

from jaxfeat.adapters import nuplan
from tests.support.nuplan import CITY, write_log, write_road


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    """A folder laid out as nuPlan's, under a name that a file address must escape."""
    monkeypatch.delenv("NUPLAN_MAPS_ROOT", raising=False)
    folder = tmp_path / "nuplan #1 ü%20"
    write_road(folder / "maps")
    write_log(folder / "splits/mini/log.db")
    return folder


@pytest.fixture(scope="session")
def road(tmp_path_factory):
    root = tmp_path_factory.mktemp("maps")
    write_road(root)
    return nuplan.read_map(root, CITY)

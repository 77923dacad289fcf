import os
from pathlib import Path

import jax
import jaxtyping
import pytest
from hypothesis import HealthCheck, settings

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")
jaxtyping.install_import_hook("jaxfeat.ops", "beartype.beartype")
pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the command line out of the user's own cache folder. Parallel workers share it."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(scope="session")
def data():
    """The folder of upstream inputs and results."""
    if not os.environ.get("JAXFEAT_TEST_DATA"):
        pytest.skip("JAXFEAT_TEST_DATA is not set")
    return Path(os.environ["JAXFEAT_TEST_DATA"]).resolve()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "data" in getattr(item, "fixturenames", ()):
            item.add_marker("golden")


def pytest_addoption(parser):
    parser.addoption("--require-goldens", action="store_true", help="a skipped golden test fails")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and "golden" in item.keywords and item.config.option.require_goldens:
        report.outcome, report.longrepr = "failed", f"a golden test skipped: {report.longrepr}"
    return report

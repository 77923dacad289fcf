import io

import jax
import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from PIL import Image

import jaxfeat as jf
from jaxfeat import sim
from jaxfeat.adapters import plots, rasters, town
from tests.support import waymo
from tests.support.checks import assert_close
from tests.support.commands import run
from tests.support.scenes import with_junk
from tests.support.tokens import random_vocabulary

TOWN = jf.pad(town.scene(0, blocks=1))


def axes():
    return Figure().subplots()


def box_corners(ax):
    drawn = (
        each for each in ax.collections if isinstance(each, PolyCollection) and each.zorder == 5
    )
    return np.array([path.vertices[:5] for each in drawn for path in each.get_paths()])


def test_boxes_are_oriented_and_an_id_stays_text():
    tracks = jf.TrackArrays(
        [[[0, 0]], [[9, 9]]], heading=np.pi / 2, size=[[4, 2, 1]] * 2, valid=[[1], [0]]
    )
    scene = with_junk(jf.pad(jf.build_scene(tracks, id=r"$\nosuch{$")))
    ax = plots.scene(scene, axes(), radius=7)
    assert_close(box_corners(ax), [[[0, 2], [-1, 1.4], [-1, -2], [1, -2], [1, 1.4]]], 1e-6)
    assert (ax.get_title(), ax.get_xlim()) == (r"$\nosuch{$", (-7, 7))
    assert Image.open(io.BytesIO(scene._repr_png_())).size == (630, 630)
    assert jf.stack([scene])._repr_png_() is None
    assert plots.as_png(jf.build_scene(jf.TrackArrays(np.zeros((0, 1, 2)))))
    with pytest.raises(jf.DataError, match="no step 1"):
        plots.scene(scene, axes(), step=1)


def test_each_model_shows_its_agents_where_they_are():
    catk, world = jf.catk_features(TOWN), sim.prepare(TOWN)
    scene_at_start = plots.scene(TOWN, axes(), step=0)
    views = [
        plots.smart(TOWN, jf.smart_features(TOWN), axes()),
        plots.catk(TOWN, catk, axes(), tokens=jf.agent_tokens(catk, random_vocabulary())),
        plots.vbd(TOWN, jf.vbd_features(TOWN), axes()),
        plots.centerline(TOWN, jf.centerline_features(TOWN), axes()),
    ]
    pairs = [(ax, plots.scene(TOWN, axes())) for ax in views]
    pairs.append((plots.observation(TOWN, world, sim.reset(world), axes()), scene_at_start))
    for ax, whole in pairs:
        ax.figure.draw_without_rendering()
        own, every = (box_corners(each)[:, 1:].mean(1) for each in (ax, whole))
        assert np.linalg.norm(own[:, None] - every, axis=-1).min(1).max() < 0.2


def test_a_trajectron_sample_with_its_patch():
    sample = jf.trajectron_features(TOWN, 10, 0, config=jf.NUSCENES, raster=rasters.draw_map(TOWN))
    ax = plots.trajectron(TOWN, sample, axes())
    assert np.ptp(ax.get_xlim()) == pytest.approx(4 * 30)  # a vehicle's radius under NUSCENES
    assert_close(np.mean([ax.get_xlim(), ax.get_ylim()], 1), TOWN.agents.position[0, 10, :2], 1e-5)
    assert ax.child_axes[0].images[0].get_array().shape == (100, 100, 3)


def test_a_rollout_follows_the_ego(tmp_path):
    world, ax = sim.prepare(TOWN, sim.Config(collision_behavior="ignore", episode_len=10)), axes()
    result = sim.rollout(world, sim.random_policy(), jax.random.key(0), trajectories=True)
    plots.rollout(TOWN, world, result, ax, radius=20, follow_ego=True, every=4).save(
        tmp_path / "a.gif", "pillow"
    )
    assert Image.open(tmp_path / "a.gif").n_frames == 3
    assert_close(ax.get_xlim(), np.asarray(result.states.position)[8, 0, 0] + [-20, 20], 1e-4)
    with pytest.raises(jf.DataError, match="trajectories=True"):
        plots.rollout(TOWN, world, result.replace(states=None), ax)


def test_the_command(tmp_path):
    records = (
        waymo.encode(waymo.scenario(town.scene(n, agents=3, blocks=1, steps=12))) for n in (4, 5)
    )
    (shard := tmp_path / "shard").write_bytes(waymo.framed(*records))

    def plot(name, *options):
        return run("plot", shard, "-o", tmp_path / name, *options).error

    assert plot("a.svg", "--scene", "town-5", "--step", 3, "--radius", 30) is None
    assert "town-5" in (tmp_path / "a.svg").read_text()
    assert plot("a.PNG", "--scene", 1, "--features", "vbd") is None
    assert Image.open(tmp_path / "a.PNG").format == "PNG"
    assert plot("log.gif", "--every", 5) is None
    assert Image.open(tmp_path / "log.gif").n_frames == 3
    assert plot("policy.gif", "--policy", "random", "--every", 50) is None
    assert "exists already" in plot("a.svg")
    assert "no scene 2" in plot("b.png", "--scene", 2)
    assert "no step 12" in plot("b.png", "--step", 12)
    assert "must end in" in plot("b.doc")
    assert "--policy for a .gif" in plot("b.png", "--policy", "random")
    assert not list(tmp_path.glob("b.*"))

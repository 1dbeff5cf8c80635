"""The depot's controller, fed from the CSV file by pandas, against its simulation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luban

DEPOT = Path(__file__).parents[2] / "examples" / "depot"


@pytest.mark.parametrize("options", [{}, {"sets": "none", "recurrent": True}])
def test_the_controller_repeats_every_recorded_action(options, tmp_path):
    quick = {"steps": 1024, "num_envs": 16, "eval_episodes": 4, "media": False, "quiet": True}
    run = luban.train(
        str(DEPOT / "depot.py"), settings={"grid_kw": 40}, out=tmp_path / "run", **quick, **options
    )
    steps, controller = luban.evaluate(run, 3, trajectories=True).trajectories, luban.Controller(run)
    site = pd.read_csv(DEPOT / "site.csv", parse_dates=["timestamp"])
    for _, step in steps.iterrows():
        if step["step"] == 0:
            controller.reset()
        vans = [
            {key: step[f"vans[{i}].{key}"] for key in ("plugged", "need_kwh", "hours_left")} for i in range(8)
        ]
        action = controller(vans=vans, data=site[site.timestamp >= step["time"]][:16])
        np.testing.assert_allclose(action["kw"], step.filter(like="action.kw").astype(float), atol=1e-4)
    assert steps["site_kw"].max() == pytest.approx(40)
    with pytest.raises(ValueError, match="shape"):
        controller(vans=vans, data=site[:15])

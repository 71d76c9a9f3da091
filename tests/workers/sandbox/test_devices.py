"""A pool's `devices`. No GPU is needed: each device here is /dev/zero under another name."""

import pytest

from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.errors import Refused
from tasks.context_builder import build_context
from tests.support.missions import first_failure, simple
from tests.support.sandboxes import require


def test_a_pools_tasks_get_its_devices_and_no_other_file_beside_them(fleet, tmp_path):
    require("bubblewrap")
    (folder := tmp_path / "dev/dri").mkdir(parents=True)
    for name in ("dri/card0", "gpu0", "gpu1", "other"):
        (tmp_path / "dev" / name).symlink_to("/dev/zero")
    (folder / "plain").touch()
    fleet.write({"mission.toml": f'[pools.default]\ndevices = ["{folder}", "{folder.parent}/gpu*"]'})
    fleet.start_all(MISSION_CONFIG=fleet.folder / "mission.toml", MISSION_SANDBOX="bubblewrap")
    run = f"""
        test -d /sys/bus/cpu; cd {folder.parent}; test "$(echo * dri/*)" = 'dri gpu0 gpu1 dri/card0'
        for each in gpu* dri/*; do echo written > $each; cmp -n 9 $each /dev/zero; done; cd -; echo ok > out.txt
    """
    lacks_them = {"run": f"test ! -e {folder}; test ! -e /sys/bus; grep ok out.txt"}
    status = fleet.run(simple(run, [lacks_them]))
    assert status.outcome == "verified", first_failure(status)


@pytest.mark.parametrize(
    "sandbox, device, words",
    [
        ("bubblewrap", "absent*", "there is no device at .*absent"),
        ("bubblewrap", "plain", "there is no device at .*plain"),
        ("landlock", "/dev/zero", "Landlock sandbox can't pass a pool's `devices`"),
    ],
)
def test_a_worker_does_not_start_without_its_devices(tmp_path, sandbox, device, words):
    (tmp_path / "plain").touch()
    settings = Settings.model_construct(home=tmp_path / "home", sandbox=sandbox)
    with pytest.raises(Refused, match=words):
        build_context(settings, Config(), store=None, devices=[tmp_path / device])

"""What any kind of sandbox is told to show and to hide."""

from workers.sandbox.host_view import HostView


def test_a_mount_joins_the_path_and_data_does_not(tmp_path):
    tools, data = tmp_path / "tools", tmp_path / "data"
    (tools / "bin").mkdir(parents=True)
    data.mkdir()
    view = HostView.of([tools], [], [data])
    assert (view.shown[tools], view.shown[data]) == (tools, data)
    assert str(tools / "bin") in view.search_path.split(":")
    assert str(data) not in view.search_path


def test_a_private_path_is_hidden_at_each_place_where_it_would_show(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    (secret := real / "secret").mkdir(parents=True)
    (secret / "key").touch()
    link.symlink_to(real)
    hidden = HostView.of([link], [secret]).hidden([str(secret / "key"), str(real / "absent"), str(tmp_path / "other")])
    assert hidden == {link / "secret": secret, real / "secret": secret}

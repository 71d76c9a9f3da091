"""Repositories as people really have them: tags, dependencies in HOME, submodules, LFS, partial clones, monorepos."""

import hashlib
import shutil
from types import SimpleNamespace

import pytest

from mission.config.operator_file import Agent
from mission.domain.outages import HostFault
from mission.errors import Invalid
from mission.system.disk import Room
from tests.support.missions import first_failure
from tests.support.repositories import ADDS, CALC, FILES, FIX, change, commit, git, init_repository
from tests.support.sandboxes import require
from workers.agents import InstalledAgent
from workers.coding import kept_checkout
from workers.folders import Folder

LOCAL = ("-c", "protocol.file.allow=always")


def run_everywhere(memory, script, setup=None, run=FIX, **repository):
    """Have the task and a check both run a script, and expect the mission to be verified."""
    mission = change(f"{script}\n{run}", [ADDS, {"run": script}], {"setup": setup, **repository})
    status = memory.run(mission)
    assert status.outcome == "verified", first_failure(status)
    return status


def refusal(memory, run, **repository):
    return first_failure(memory.run(change(f"{FIX}; {run}", repository=repository, edits=["**"], attempts=1)))[2]


def other_repository(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    other = SimpleNamespace(folder=folder)
    git(other, "init", "--quiet", "--initial-branch=main")
    git(other, "add", ".")
    git(other, "commit", "--quiet", "--message", "First")
    return other


def add_submodule(project, source, path):
    git(project, *LOCAL, "submodule", "--quiet", "add", f"file://{source.folder}", path)
    git(project, *LOCAL, "submodule", "--quiet", "update", "--init", "--recursive")
    git(project, "commit", "--quiet", "--message", "A submodule")


def lfs_pointer(project, content, stored=True):
    sha256 = hashlib.sha256(content.encode()).hexdigest()
    if stored:
        project.write({f".git/lfs/objects/{sha256[:2]}/{sha256[2:4]}/{sha256}": content})
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\nsize {len(content)}\n"


def test_git_describes_the_base_as_in_the_clone_and_shows_no_other_commit(memory):
    init_repository(memory, {"old": "an old secret\n"})
    git(memory, "tag", "--annotate", "--message", "an old secret", "v1.0")
    commit(memory, {"old": "1"})
    git(memory, "tag", "api/v3.1")
    commit(memory, {"old": "2"})
    git(memory, "tag", "v1.1")
    commit(memory, {"old": "3"})
    git(memory, "checkout", "--quiet", "-b", "later")
    commit(memory, {"old": "a later secret\n"})
    git(memory, "tag", "v2.0")
    git(memory, "checkout", "--quiet", "main")
    script = """
        test "$(git tag | xargs)" = 'api/v3.1 v1.0 v1.1'; git fsck --strict
        [[ $(git describe --dirty) =~ ^v1.0-3-g[0-9a-f]+$ && $(git describe --tags) = v1.1-1-g* ]] || exit 1
        [[ $(git describe --tags --match 'api/*') = api/v3.1-2-g* ]] || exit 1
        if git cat-file --batch-all-objects --batch | grep -a secret; then exit 1; fi
    """
    run_everywhere(memory, script, setup=script)


def test_each_run_has_its_own_copy_of_home_without_the_download_caches(memory):
    init_repository(memory)
    setup = """
        mkdir -p ~/.local/bin ~/.cache/pip ~/go/pkg/mod/dep; echo 'echo hello' > ~/.local/bin/greet
        chmod +x ~/.local/bin/greet
        echo kept > ~/go/pkg/mod/dep/file; chmod -R a-w ~/go/pkg/mod/dep
    """
    script = """
        test "$(greet) $(cat ~/go/pkg/mod/dep/file)" = 'hello kept'; test ! -e ~/.cache/pip; test ! -e ~/go/pkg/mod/new
        test "$(getent passwd "$(id -u)" | cut -d: -f6)" = "$HOME"
        echo 'echo spoilt' > ~/.local/bin/greet; touch ~/go/pkg/mod/new || true
    """
    run_everywhere(memory, script, setup, run=f"test -e ~/go/pkg/mod/new; {FIX}")


def test_a_registrys_password_reaches_setup_and_no_task(memory, monkeypatch):
    init_repository(memory)
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hunter2%21hunter2@registry.invalid/simple")
    setup = r"""
        mkdir ~/.tool ~/.m2; echo "$PIP_INDEX_URL" | tee ~/.tool/url made.lock README | grep hunter2
        printf '\0%s' "$PIP_INDEX_URL" > ~/.tool/binary; echo 'hunter2!hunter2' > ~/.tool/plain
        echo 'password hunter3' > ~/.netrc; printf 'fund=false\n//registry.invalid/:_authToken=hunter4\n' > ~/.npmrc
        echo '<id>mine</id><password>hunter5</password>' > ~/.m2/settings.xml
    """
    script = """
        if grep -r hunter ~ . || git cat-file --batch-all-objects --batch | grep -a hunter; then exit 1; fi
        grep -qx https://registry.invalid/simple ~/.tool/url; grep -q fund ~/.npmrc; grep -q mine ~/.m2/settings.xml
    """
    run_everywhere(memory, script, setup)


def test_a_cache_that_setup_links_to_another_folder_leaves_that_folder_alone(memory, tmp_path):
    init_repository(memory)
    (kept := tmp_path / "elsewhere/pip/file").parent.mkdir(parents=True)
    kept.write_text("mine")
    run_everywhere(memory, "test -L ~/.cache", f"ln -s {tmp_path}/elsewhere ~/.cache")
    assert kept.read_text() == "mine"


def test_an_agents_settings_are_not_written_through_a_link_that_setup_left(tmp_path):
    agent = InstalledAgent("own", Agent(preset="gemini-cli", network=True), ["own"], None, {})
    path, folder = next(iter(agent.preset.home)), Folder(tmp_path / "folder")
    (tmp_path / "elsewhere").mkdir()
    (folder.root / "home").mkdir(parents=True)
    (folder.root / "home" / path.partition("/")[0]).symlink_to(tmp_path / "elsewhere")
    agent.write_files(folder, "Do it")
    assert (folder.root / "home" / path).is_file()
    assert not any((tmp_path / "elsewhere").iterdir())


def test_a_kept_checkout_is_the_tree_and_nothing_that_an_earlier_run_left(memory, monkeypatch):
    monkeypatch.setattr(kept_checkout, "FEWEST_FILES", 0)
    init_repository(memory, {"a/gone": "1", "a/kept": "1", "b/edited": "1", "b/same-size": "1", "made": "1"})
    (memory.folder / "link").symlink_to("README")
    git(memory, "add", "link")
    commit(memory, {"c/file": "1", "answers": "sealed"})
    fetched, fetch = [], kept_checkout.Export.fetch
    monkeypatch.setattr(kept_checkout.Export, "fetch", lambda *given: fetched.append(path := fetch(*given)) or path)
    is_clean = "git diff-index --quiet HEAD && git fsck && test -L link -a ! -e a/gone -a ! -e litter -a -x b/edited"
    has_files = "test $(cat a/kept b/same-size c/file made) = 1111 -a b/edited -nt README -a README -nt built"
    has_files += " && ! git cat-file --batch-all-objects --batch | grep -a sealed"
    spoil = "touch litter; printf 2 > b/same-size; touch -r README b/same-size; rm a/kept; chmod 0 c/file"
    checks = [{"run": f"{is_clean} && {has_files} && {{ {spoil}; }} # {n}"} for n in range(2)]
    mission = change(
        "rm a/gone; chmod +x b/edited", checks, {"setup": "touch built; rm made; mkdir made; touch made/x"}
    )
    mission["tasks"]["work"]["edits"], mission["fixtures"] = ["./"], ["answers"]
    status = memory.run(mission)
    assert status.outcome == "verified", status
    assert [path.name for path in fetched].count("calc.py") == 1


def test_a_disk_that_is_short_of_room_keeps_no_spare_checkout(memory, monkeypatch):
    monkeypatch.setattr(kept_checkout, "FEWEST_FILES", 0)
    init_repository(memory)
    scratch = memory.roles.verifier_context.scratch
    assert memory.run(change()).outcome == "verified" and any(scratch.root.glob("exports/*"))
    with monkeypatch.context() as low, pytest.raises(HostFault, match="free some room"):
        low.setattr(Room, "is_low", True)
        scratch.require_ready()
    monkeypatch.setattr(kept_checkout, "ROOM_PER_PACKED_BYTE", 2**60)
    assert memory.run(change()).outcome == "verified" and not any(scratch.root.glob("exports/*"))


def test_under_landlock_a_kept_checkout_has_an_empty_file_in_which_setup_wrote_its_path(memory, monkeypatch):
    require("landlock")
    monkeypatch.setattr(kept_checkout, "FEWEST_FILES", 0)
    memory.roles.sandbox = "landlock"
    init_repository(memory, {"paths": ""})
    run_everywhere(memory, 'test ! -s paths; test "$(cat made)" = "$PWD"', 'echo "$PWD" | tee paths made')


def test_every_source_is_newer_than_what_setup_built_by_a_whole_second(memory):
    init_repository(memory)
    script = 'for built in now ~/later; do test "$(stat -c %Y src/calc.py)" -gt "$(stat -c %Y $built)"; done'
    run_everywhere(memory, script, "touch now; touch -d tomorrow ~/later")


def test_setups_edits_to_tracked_files_are_dropped_so_that_what_is_tested_is_what_ships(memory):
    init_repository(memory, {"package-lock.json": "{}\n"})
    status = run_everywhere(memory, "test $(cat package-lock.json) = {}", "echo installed >> package-lock.json")
    assert memory.diff(status.id).count("diff --git") == 1


def test_a_workspaces_link_leads_to_the_changed_source(memory):
    init_repository(memory)
    setup = (
        'mkdir -p node_modules/@own; ln -s ../../src node_modules/@own/relative; ln -s "$PWD/src" node_modules/whole'
    )
    check = {"run": "grep -q 'a + b' node_modules/@own/relative/calc.py; grep -q 'a + b' node_modules/whole/calc.py"}
    assert memory.run(change(checks=[check], repository={"setup": setup})).outcome == "verified"


@pytest.fixture
def with_submodules(memory, tmp_path):
    library = other_repository(tmp_path / "library", {"code": "library\n", "answer": "hidden\n"})
    add_submodule(library, other_repository(tmp_path / "inner", {"code": "inner\n"}), "inner")
    init_repository(memory)
    add_submodule(memory, library, "vendor/lib")
    return memory


def test_submodules_are_there_at_their_commits_and_stay_links_in_the_commit(with_submodules):
    memory = with_submodules
    memory.write({"vendor/lib/code": "later\n"})
    git(memory, "-C", "vendor/lib", "commit", "--quiet", "--all", "--message", "Later")
    script = """
        git submodule update --init --recursive; test -z "$(git status --porcelain -uno)"
        test "$(cat vendor/lib/code vendor/lib/inner/code | xargs)" = 'library inner'
    """
    checks = [ADDS, {"run": script}, {"contains": "inner", "file": "vendor/lib/inner/code"}]
    run, top = f"{script}\ntest ! -e vendor/lib/answer; {FIX}", {"fixtures": ["vendor/lib/answer"]}
    status = memory.run(change(run, checks, {"setup": script, "apply": "branch"}, top))
    assert status.outcome == "verified", first_failure(status)
    assert git(memory, "diff", "--name-only", "main", status.repository.branch) == "src/calc.py"


def test_a_change_in_a_submodule_is_refused(with_submodules):
    told = "`vendor/lib/inner/code` is in the submodule `vendor/lib`, and a change can't touch a submodule"
    assert told in refusal(with_submodules, "echo >> vendor/lib/inner/code")


def test_a_submodule_that_the_checkout_has_removed_is_found_by_its_name(with_submodules):
    git(with_submodules, "checkout", "--quiet", "-b", "without")
    git(with_submodules, "rm", "--quiet", "vendor/lib")
    run_everywhere(with_submodules, "grep -q inner vendor/lib/inner/code")


def test_a_submodule_that_lacks_its_commit_is_named(with_submodules):
    git(with_submodules, "update-index", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    git(with_submodules, "commit", "--quiet", "--message", "Newer")
    with pytest.raises(Invalid, match=r"(?s)vendor/lib lacks its commit 1111.*git submodule update"):
        with_submodules.submit(change())


def test_an_uninitialised_submodule_is_an_empty_folder_that_only_setup_may_fill(memory, caplog):
    git(memory, "update-index", "--add", "--cacheinfo", f"160000,{init_repository(memory)},lib")
    git(memory, "commit", "--quiet", "--message", "A submodule")
    assert "it wrote in the submodule `lib`" in refusal(memory, "touch lib/new")
    assert "lib is not initialised, so its folder will be empty" in caplog.text
    assert "`lib` is a submodule" in refusal(memory, "rmdir lib")
    run_everywhere(memory, "test -e lib/fetched", "touch lib/fetched")


def test_lfs_files_have_their_content_and_stay_pointers_in_the_commit(memory, caplog):
    init_repository(memory, {".gitattributes": "*.bin filter=lfs -text\n"})
    # So that a git-lfs on this machine leaves the pointers alone.
    git(memory, "config", "filter.lfs.process", "")
    git(memory, "config", "filter.lfs.required", "false")
    commit(memory, {"here.bin": lfs_pointer(memory, "real"), "absent.bin": lfs_pointer(memory, "other", stored=False)})
    status = run_everywhere(memory, "grep -qx real here.bin; grep -q sha256 absent.bin", apply="branch")
    assert git(memory, "diff", "--name-only", "main", status.repository.branch) == "src/calc.py"
    assert "absent.bin; `git lfs fetch` gets the content" in caplog.text
    assert "`here.bin` belongs in Git LFS" in refusal(memory, "echo more >> here.bin")
    assert "`src/new.bin` belongs in Git LFS" in refusal(memory, "echo new > src/new.bin")


@pytest.fixture
def origin(tmp_path):
    other = other_repository(tmp_path / "origin", FILES)
    git(other, "commit", "--quiet", "--allow-empty", "--message", "Second")
    git(other, "config", "uploadpack.allowFilter", "true")
    return other


@pytest.mark.parametrize(("option", "fetches"), [("--filter=blob:none", 1), ("--filter=tree:0", 2), ("--depth=1", 0)])
def test_an_incomplete_clone_fetches_all_that_it_lacks_together(memory, origin, option, fetches):
    git(memory, "clone", "--quiet", "--bare", option, f"file://{origin.folder}", "clone")
    packs = memory.folder / "clone/objects/pack"
    before = len(list(packs.glob("*.pack")))
    assert memory.run(change(repository={"path": "clone", "apply": "branch"})).outcome == "verified"
    assert len(list(packs.glob("*.pack"))) - before == fetches


def test_a_partial_clone_that_cannot_reach_its_remote_says_so(memory, origin):
    git(memory, "clone", "--quiet", "--bare", "--filter=blob:none", f"file://{origin.folder}", "clone")
    shutil.rmtree(origin.folder)
    with pytest.raises(Invalid, match="is a partial clone, and `origin` did not send the files"):
        memory.submit(change(repository={"path": "clone"}))


def test_a_mission_on_one_folder_sees_only_that_and_its_patch_fits_the_whole(memory):
    ignored = "*.log\n/apps/*/built/\n/kept\n**/calc/deep\n"
    init_repository(memory, {"apps/calc/src/calc.py": CALC, "apps/other/file": "other\n", ".gitignore": ignored})
    run = f"test ! -e README; mkdir built; touch src/a.log built/file deep kept; {FIX}"
    status = memory.run(change(run, repository={"path": "apps/calc", "apply": "merge"}, edits=["src/", "kept"]))
    memory.client.approve(status.id, "apply")
    assert memory.wait_for_outcome(status.id).outcome == "verified"
    assert git(memory, "diff", "--name-only", "main~", "main") == "apps/calc/kept\napps/calc/src/calc.py"
    assert "a + b" in (memory.folder / "apps/calc/src/calc.py").read_text()
    assert memory.diff(status.id) == git(memory, "diff", "--full-index", "main~", "main") + "\n"
    git(memory, "fsck", "--strict")


def test_a_folder_has_to_be_named_and_committed(memory):
    init_repository(memory)
    memory.write({"new/file": ""})
    with pytest.raises(Invalid, match="has no folder `new/`"):
        memory.submit(change(repository={"path": "new"}))
    mission = memory.file(change() | {"repository": {"ref": "main"}})
    with pytest.raises(Invalid, match="or say `path: \\.` to work on this folder alone"):
        memory.client.submit((memory.folder / mission).rename(memory.folder / "src/mission.yaml"))

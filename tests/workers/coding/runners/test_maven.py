"""The real Maven, in the real sandbox, on the plugins and the JUnit that Debian packages."""

import os
from pathlib import Path

import pytest

from tests.support.suites import named, outcomes, run_tests
from tests.support.system import optional_program

REPOSITORY = Path("/usr/share/maven-repo")
MVN = f"MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn --offline -Dmaven.repo.local={REPOSITORY}"
PLUGINS = ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin")
CALC = """
static int runs;
@Test public void passes() { System.out.println("Running the numbers"); }
@Test public void fails() { Assert.fail("1 is not 2"); }
@Test public void isFlaky() { Assert.assertTrue(runs++ > 0); }
@Test @Ignore("no database") public void isIgnored() {}
public static class Inner { @Test public void nested() {} }
"""
NO_DATA = '@BeforeClass public static void load() { Assert.fail("no data"); } @Test public void unreached() {}'
STALE = '<testsuite><testcase classname="p.CalcTest" name="stale"/></testsuite>'


@pytest.fixture(scope="module")
def plugins():
    """Name the newest of each plugin, since Maven's own defaults are not all packaged."""
    optional_program("mvn")
    found = {name: [*REPOSITORY.glob(f"org/apache/maven/plugins/{name}/*/*.jar")] for name in PLUGINS}
    if not all(found.values()) or not (REPOSITORY / "junit/junit/4.x").exists():
        assert not os.environ.get("REQUIRE_EXTRAS"), "Debian's Maven plugins are missing"
        pytest.skip("Debian's Maven plugins are not installed; .ci/run installs them")
    newest = {name: max((jar.parent.name for jar in jars), key=_numbers) for name, jars in found.items()}
    return "".join(f"<plugin><artifactId>{k}</artifactId><version>{v}</version></plugin>" for k, v in newest.items())


def _numbers(version):
    return [int(part) for part in version.split(".") if part.isdigit()]


def coordinates(name, group="g", version="1"):
    return f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"


def pom(name, rest):
    return f"<project><modelVersion>4.0.0</modelVersion>{coordinates(name)}{rest}</project>"


def java(name, body):
    return f"package p; import org.junit.*; public class {name} {{ {body} }}"


def test_every_outcome_in_modules_below_the_top(plugins):
    parent = f"<parent>{coordinates('top')}</parent>"
    top = f"""<packaging>pom</packaging><modules><module>days</module><module>calc</module></modules>
        <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
        </properties><build><plugins>{plugins}</plugins></build>
        <dependencies><dependency>{coordinates("junit", "junit", "4.x")}</dependency></dependencies>"""
    needs_days = f"<dependencies><dependency>{coordinates('the-days')}</dependency></dependencies>"
    tests = "jvm/calc/src/test/java/p"
    files = {
        "jvm/pom.xml": pom("top", top),
        "jvm/days/pom.xml": pom("the-days", parent),
        "jvm/days/src/main/java/p/Days.java": "package p; class Days {}",
        "jvm/days/src/test/java/p/CalcTest.java": java("CalcTest", "@Test public void days() { Days.of(); }"),
        "jvm/calc/pom.xml": pom("calc", parent + needs_days),
        "jvm/calc/target/surefire-reports/TEST-p.OldTest.xml": STALE,
        f"{tests}/CalcTest.java": java("CalcTest", CALC),
        f"{tests}/DataTest.java": java("DataTest", NO_DATA),
        f"{tests}/ExitTest.java": java("ExitTest", "@Test public void exits() { System.exit(0); }"),
    }
    options = "-q -Dtest='*Test,*Inner' -Dsurefire.runOrder=alphabetical -Dsurefire.rerunFailingTestsCount=1"
    run = run_tests(f"cd jvm && {MVN} {options} test && echo went on", files, [Path("/etc/maven")], timeout=300)
    assert outcomes(run) == {
        f"{tests}/CalcTest.java::passes": "passed",
        f"{tests}/CalcTest.java::fails": "failed",
        f"{tests}/CalcTest.java::isFlaky": "passed",
        f"{tests}/CalcTest.java::isIgnored": "skipped",
        f"{tests}/CalcTest.java::Inner::nested": "passed",
        f"{tests}/ExitTest.java::(whole file)": "failed",
    }
    fails = named(run, "fails")
    assert (fails.unit, fails.prefix, fails.message) == ("calc", "p.CalcTest", "1 is not 2")
    assert [case.name for case in run.cases if case.retried] == ["isFlaky"]
    assert list(run.unloaded) == [f"{tests}/DataTest.java", "the-days"]
    assert "jvm/days/src/test/java/p/CalcTest.java cannot find symbol" in run.unloaded["the-days"]
    assert run.cut_short == "stopped in the middle of `p.ExitTest`"
    assert (run.runners, run.exit_code) == (["maven"], 0)
    assert run.printed.endswith("went on")


@pytest.mark.usefixtures("plugins")
def test_a_broken_pom_is_reported_though_a_wrapper_script_starts_maven():
    files = {"pom.xml": "<project>", "mvnw": f'{MVN.replace(" mvn ", " /usr/bin/mvn ")} "$@"'}
    run = run_tests("sh mvnw test", files, [Path("/etc/maven")])
    assert "Non-readable POM pom.xml" in run.unloaded["*"]


def test_a_class_with_a_display_name_is_found_by_its_reports_name():
    reports = "../maven-runner/calls/1/reports/app/target/surefire-reports"
    report = '<testsuite><testcase classname="A calculator" name="adds"/></testsuite>'
    command = f"mkdir -p {reports}; echo '{report}' > {reports}/TEST-p.CalcTest.xml"
    run = run_tests(command, {"pom.xml": "", "src/test/java/p/CalcTest.java": ""})
    assert outcomes(run) == {"src/test/java/p/CalcTest.java::A calculator::adds": "passed"}

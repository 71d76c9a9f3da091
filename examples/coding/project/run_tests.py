"""Runs the tests and writes junit.xml, so that the example needs nothing installed."""

import sys
import unittest
from xml.etree.ElementTree import Element, ElementTree, SubElement

report = Element("testsuite")


class Reported(unittest.TextTestResult):
    def stopTest(self, test):
        classname, _, name = test.id().rpartition(".")
        case = SubElement(report, "testcase", classname=classname, name=name)
        for tag, outcomes in (("failure", self.failures + self.errors), ("skipped", self.skipped)):
            for text in (text for each, text in outcomes if each is test):
                SubElement(case, tag, message=text.strip().splitlines()[-1])
        super().stopTest(test)


result = unittest.TextTestRunner(resultclass=Reported).run(unittest.defaultTestLoader.discover("tests"))
ElementTree(report).write("junit.xml")
sys.exit(not result.wasSuccessful())

"""The version. The jar must have the same one, in cypher/pom.xml."""

__version__ = "0.1.0"

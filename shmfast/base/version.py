"""The one place that holds the version. CMake and setuptools read it here."""

__version__ = "0.4.0"

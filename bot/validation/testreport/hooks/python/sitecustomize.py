"""Loads the sitecustomize module that this one shadows. activate.sh appends the statement that loads hook.py."""

if __name__ == "sitecustomize":  # pragma: no cover
    import os
    import sys

    this_module = sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    try:
        import sitecustomize  # noqa: F401
    except ImportError:
        sys.modules[__name__] = this_module

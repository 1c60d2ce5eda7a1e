"""`python -m torchlint`."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the working folder first, where the user's `json.py` would be run in place of ours.
    installed_in = os.path.dirname(os.path.dirname(__file__))
    if not sys.flags.safe_path and sys.path[0] == os.getcwd() != installed_in:
        del sys.path[0]

    from torchlint.cli import main

    sys.exit(main())

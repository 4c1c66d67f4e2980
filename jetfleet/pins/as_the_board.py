"""Run as the Python that uv asks about itself: `as_the_board.py CHANGES ARGUMENT...`.

uv's own option for another platform leaves `platform_release` empty, which is the marker that tells a Jetson.
"""

import json
import subprocess
import sys

if __name__ == "__main__":
    changes = json.loads(sys.argv[1])
    said = json.loads(subprocess.run([sys.executable, *sys.argv[2:]], stdout=subprocess.PIPE, check=True).stdout)
    print(json.dumps(said | changes | {"markers": said["markers"] | changes["markers"]}))

"""Keeps a picture from the CSI camera every few seconds, and serves the latest at /latest.jpg and its /brightness."""

import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import brightness
import cv2

RECORDINGS = Path(os.environ["RECORDINGS"])
SECONDS = float(os.environ.get("SECONDS", 5))
PIPELINE = "nvarguscamerasrc ! nvvidconv ! video/x-raw,format=BGRx ! videoconvert ! appsink drop=true max-buffers=1"
latest = {"path": None, "when": 0.0}


def record():
    while True:
        # A capture does not outlive a restart of the camera's daemon, so it is opened again.
        camera = cv2.VideoCapture(PIPELINE, cv2.CAP_GSTREAMER)
        while (frame := camera.read()[1]) is not None:
            path = RECORDINGS / f"{time.time():.3f}.jpg"
            if cv2.imwrite(str(path), frame):
                latest.update(path=path, brightness=brightness.of(frame), when=time.monotonic())
            time.sleep(SECONDS)
        camera.release()
        time.sleep(1)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        # Healthy means that it has done its job of late, so a release that cannot record is rolled back.
        is_recording = latest["path"] and time.monotonic() - latest["when"] < SECONDS + 10
        self.send_response(200 if is_recording else 503)
        self.end_headers()
        if is_recording and self.path == "/latest.jpg":
            self.wfile.write(latest["path"].read_bytes())
        elif is_recording and self.path == "/brightness":
            self.wfile.write(f"{latest['brightness']:.2f}".encode())


threading.Thread(target=record, daemon=True).start()
ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()

all:
  hosts:
    orin-01:
  vars:
    ansible_user: nvidia
    jetfleet:
      services:
        camera:
          runtime: command
          source: ./app
          command: python app.py
          hardware: [camera]
          engines:
            brightness: {onnx: ./brightness.onnx, precision: fp16}
          writable: [/data/recordings]
          env: {RECORDINGS: /data/recordings}

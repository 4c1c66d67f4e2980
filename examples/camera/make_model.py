"""Writes brightness.onnx, which weighs a picture's colours as the eye does. It needs `pip install onnx`."""

from pathlib import Path

import onnx

MODEL = """
<ir_version: 8, opset_import: ["": 13]>
brightness (float[1, 3, 32, 32] picture) => (float[1, 1, 1, 1] brightness)
<float[1, 3, 1, 1] luma = {0.299, 0.587, 0.114}> {
    grey = Conv(picture, luma)
    brightness = GlobalAveragePool(grey)
}
"""
onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("brightness.onnx"))

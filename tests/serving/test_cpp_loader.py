"""Run an export through TensorFlow's C++ `LoadSavedModel`, which TF-Serving calls, via the C API."""

import ctypes
from contextlib import closing
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from data_tfrecord.batch import to_arrays
from data_tfrecord.storage.proto import serialize
from data_tfrecord.synthetic.features import generate_random_example
from serving.model_info import ModelInfo
from tests.factories import build_model

LIBRARY_PATH = Path(tf.__file__).with_name("libtensorflow_cc.so.2")
TSTRING_BYTES = 24

pytestmark = pytest.mark.skipif(not LIBRARY_PATH.exists(), reason=f"{LIBRARY_PATH.name} does not exist")


class TensorEndpoint(ctypes.Structure):
    """The C API's `TF_Output`."""

    _fields_ = (("operation", c_void_p), ("index", c_int))


# The return type and the argument types of each function.
PROTOTYPES = {
    "TF_NewStatus": (c_void_p,),
    "TF_GetCode": (c_int, c_void_p),
    "TF_Message": (c_char_p, c_void_p),
    "TF_NewGraph": (c_void_p,),
    "TF_NewSessionOptions": (c_void_p,),
    "TF_LoadSessionFromSavedModel": (c_void_p, *[c_void_p] * 4, c_int, *[c_void_p] * 3),
    "TF_DeleteSession": (None, c_void_p, c_void_p),
    "TF_GraphOperationByName": (c_void_p, c_void_p, c_char_p),
    "TF_SessionRun": (
        None,
        *[c_void_p] * 4,
        c_int,
        c_void_p,
        c_void_p,
        c_int,
        c_void_p,
        c_int,
        *[c_void_p] * 2,
    ),
    "TF_AllocateTensor": (c_void_p, c_int, POINTER(c_int64), c_int, c_size_t),
    "TF_DeleteTensor": (None, c_void_p),
    "TF_TensorType": (c_int, c_void_p),
    "TF_TensorData": (c_void_p, c_void_p),
    "TF_TensorByteSize": (c_size_t, c_void_p),
    "TF_StringInit": (None, c_void_p),
    "TF_StringCopy": (None, c_void_p, c_char_p, c_size_t),
    "TF_StringGetDataPointer": (c_void_p, c_void_p),
    "TF_StringGetSize": (c_size_t, c_void_p),
}


class CppSession:
    """A session for the SavedModel in `directory`, created by the C++ loader."""

    def __init__(self, directory):
        self.api = api = ctypes.CDLL(str(LIBRARY_PATH))
        for name, (return_type, *argument_types) in PROTOTYPES.items():
            function = getattr(api, name)
            function.restype, function.argtypes = return_type, argument_types
        self.status, self.graph = api.TF_NewStatus(), api.TF_NewGraph()
        tags = (c_char_p * 1)(b"serve")
        self.session = api.TF_LoadSessionFromSavedModel(
            api.TF_NewSessionOptions(), None, bytes(directory), tags, 1, self.graph, None, self.status
        )
        self.check_status()
        saved_model = SavedModel.FromString((directory / "saved_model.pb").read_bytes())
        self.signatures = saved_model.meta_graphs[0].signature_def

    def check_status(self):
        """Assert that the last C API call succeeded."""
        assert self.api.TF_GetCode(self.status) == 0, self.api.TF_Message(self.status).decode()

    def close(self):
        """Delete the session."""
        self.api.TF_DeleteSession(self.session, self.status)

    def run_signature(self, signature_name, inputs):
        """Run `signature_name` on `inputs`, and return each output as a flat list."""
        signature = self.signatures[signature_name]
        output_names = list(signature.outputs)
        feeds = self.find_endpoints([signature.inputs[name] for name in inputs])
        fetches = self.find_endpoints([signature.outputs[name] for name in output_names])
        input_tensors = (c_void_p * len(feeds))(*map(self.create_tensor, inputs.values()))
        output_tensors = (c_void_p * len(fetches))()
        arguments = (feeds, input_tensors, len(feeds), fetches, output_tensors, len(fetches))
        self.api.TF_SessionRun(self.session, None, *arguments, None, 0, None, self.status)
        self.check_status()
        outputs = dict(zip(output_names, map(self.read_tensor, output_tensors), strict=True))
        for tensor in (*input_tensors, *output_tensors):
            self.api.TF_DeleteTensor(tensor)
        return outputs

    def find_endpoints(self, tensor_infos):
        """Return a `TF_Output` array for `tensor_infos`."""
        endpoints = (TensorEndpoint * len(tensor_infos))()
        for endpoint, tensor_info in zip(endpoints, tensor_infos, strict=True):
            operation_name, index = tensor_info.name.split(":")
            endpoint.operation = self.api.TF_GraphOperationByName(self.graph, operation_name.encode())
            endpoint.index = int(index)
        return endpoints

    def create_tensor(self, array):
        """Copy `array` into a new `TF_Tensor`."""
        is_string = array.dtype == object
        byte_count = array.size * TSTRING_BYTES if is_string else array.nbytes
        shape = (c_int64 * array.ndim)(*array.shape)
        tensor = self.api.TF_AllocateTensor(
            tf.as_dtype(array.dtype).as_datatype_enum, shape, array.ndim, byte_count
        )
        address = self.api.TF_TensorData(tensor)
        if is_string:
            for index, text in enumerate(array.flat):
                self.api.TF_StringInit(address + index * TSTRING_BYTES)
                self.api.TF_StringCopy(address + index * TSTRING_BYTES, text, len(text))
        else:
            ctypes.memmove(address, array.tobytes(), byte_count)
        return tensor

    def read_tensor(self, tensor):
        """Return the values of a `TF_Tensor` as a flat list."""
        api = self.api
        dtype, start, byte_count = (
            tf.as_dtype(api.TF_TensorType(tensor)),
            api.TF_TensorData(tensor),
            api.TF_TensorByteSize(tensor),
        )
        if dtype != tf.string:
            return np.frombuffer(ctypes.string_at(start, byte_count), dtype.as_numpy_dtype).tolist()
        return [
            ctypes.string_at(api.TF_StringGetDataPointer(address), api.TF_StringGetSize(address))
            for address in range(start, start + byte_count, TSTRING_BYTES)
        ]


def test_cpp_loader_outputs_match_the_keras_model(tmp_path):
    examples = [generate_random_example(seed, object_count=seed, word_count=3 + seed) for seed in range(3)]
    model = build_model("small", examples, noise_stddev=0.1)
    expected = list(model.answer(examples))
    assert not any(answer.error for answer in expected)
    requests = {
        "serving_default": to_arrays(examples, {}),
        "serve_examples": {"examples": np.array([serialize(example) for example in examples], object)},
    }
    with closing(CppSession(model.export(tmp_path / "model"))) as session:
        for signature_name, inputs in requests.items():
            outputs = session.run_signature(signature_name, inputs)
            assert outputs["error"] == [b""] * 3
            assert outputs["answer"] == [answer.answer.encode() for answer in expected]
            np.testing.assert_allclose(
                outputs["confidence"], [answer.confidence for answer in expected], rtol=1e-3
            )
        outputs = session.run_signature("describe", {"request": np.array([b""], object)})
        assert ModelInfo.model_validate_json(outputs["info"][0]).detect_objects

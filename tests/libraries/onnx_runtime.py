"""ONNX Runtime's operators as functions, each a graph of one node on the CPU provider."""

from functools import cache

import numpy as np
import onnxruntime
from onnx import TensorProto, helper


@cache
def session(operator, dtype, inputs, **attributes):
    kind = helper.np_dtype_to_tensor_dtype(dtype)
    kinds = dict(zip(inputs, (kind, TensorProto.INT64), strict=False))
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, ["y"], **attributes)],
        operator,
        [helper.make_tensor_value_info(name, each, None) for name, each in kinds.items()],
        [helper.make_tensor_value_info("y", kind, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def softmax(x: np.ndarray, axis=-1):
    return session("Softmax", x.dtype, ("x",), axis=axis).run(None, {"x": x})[0]


def log_softmax(x: np.ndarray, axis=-1):
    return session("LogSoftmax", x.dtype, ("x",), axis=axis).run(None, {"x": x})[0]


def logsumexp(x: np.ndarray, axis=-1):
    graph = session("ReduceLogSumExp", x.dtype, ("x", "axes"), keepdims=0)
    return graph.run(None, {"x": x, "axes": np.array([axis])})[0]

"""The least of eight lanes, and their square roots."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dbclust.algorithms.neighbors.lanes import WIDTH


def _smallest(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        least, places = values[0], ir.VectorType(ir.IntType(32), WIDTH)
        for step in (4, 2, 1):
            others = builder.shuffle_vector(least, least, places([place ^ step for place in range(WIDTH)]))
            least = builder.select(builder.fcmp_ordered("<", least, others), least, others)
        return builder.extract_element(least, ir.IntType(32)(0))

    return types.float64(lanes), emit


def _square_root(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), values
        )

    return lanes(lanes), emit


smallest = intrinsic(_smallest)
square_root = intrinsic(_square_root)

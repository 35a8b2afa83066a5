"""The kinds of value that settings hold."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _as_pair(value: Any) -> Any:
    if isinstance(value, list | tuple):
        if len(value) == 2:
            return tuple(value)
    elif isinstance(value, int | float):
        return (value, value)
    raise ValueError("give one number, or two in square brackets such as [20, 100]")


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("a range is [low, high], the lower number first")
    return pair


def number(low: float, high: float) -> Any:
    return Field(ge=low, le=high, strict=True, allow_inf_nan=False)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value  # 1e6


Whole = Annotated[int, Field(strict=True), BeforeValidator(_whole)]
Pair = BeforeValidator(_as_pair)
Ordered = AfterValidator(_ordered)
Probability = Annotated[float, number(0, 1)]
Weight = Annotated[float, number(0, 1e6)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )

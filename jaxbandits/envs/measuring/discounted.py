"""Each trial's discounted return."""

from typing import Self

from jaxbandits.components.fields import Real, derived
from jaxbandits.core.recorder import Recorder
from jaxbandits.envs.wrapper import Wrapper
from jaxbandits.metrics.discounting import DiscountedTotals


class Discounted(Wrapper):
    """`env`, with two more results for each trial. Policies and rewards are unchanged.

    `discounted_return` is the sum over steps t = 1, 2, ... of discount^(t - 1) times the reward,
    and `discounted_regret`, where regret is known, the same sum of the gaps.
    """

    discount: Real
    loss: Real = derived()  # 1 - discount, which float32 would round away

    def validate(self) -> None:
        super().validate()
        self.require_probability("discount")

    def prepare(self, horizon: int) -> Self:
        return super().prepare(horizon).evolve(loss=1 - self.discount)

    def recorders(self) -> dict[str, Recorder]:
        inner = super().recorders()  # another `Discounted` there clashes by its results' names
        return inner | {f"discounting {len(inner)}": DiscountedTotals(self.loss)}

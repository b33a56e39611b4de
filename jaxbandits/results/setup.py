"""Everything that decides a result's numbers."""

import dataclasses
import json
import numbers
from typing import Any, Self

from jaxbandits.core import description
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import RefusalError
from jaxbandits.core.fields import count_argument
from jaxbandits.core.policy import Policy
from jaxbandits.core.sweep import Sweep


@dataclasses.dataclass(frozen=True)
class Setup:
    """The policy, environment and horizon as they were given, sweeps included."""

    policy: Policy | Sweep
    env: Environment | Sweep
    horizon: int | Sweep
    trials: int
    seed: int

    def __post_init__(self) -> None:
        if not isinstance(self.seed, numbers.Integral) or not 0 <= self.seed < 2**63:
            raise RefusalError(f"seed={self.seed!r} must be a whole number from 0 to 2^63 - 1.")
        object.__setattr__(self, "seed", int(self.seed))
        object.__setattr__(self, "trials", count_argument("trials", self.trials))
        longest = self.longest  # which checks each horizon
        if not isinstance(self.horizon, Sweep):
            object.__setattr__(self, "horizon", longest)

    @property
    def longest(self) -> int:
        """The horizon, or the longest in its sweep."""
        given = self.horizon.values if isinstance(self.horizon, Sweep) else [self.horizon]
        return max(count_argument("horizon", value) for value in given)

    def to_json(self) -> str:
        sweeps: dict[Any, int] = {}
        return json.dumps({k: description.describe(v, sweeps) for k, v in vars(self).items()})

    @classmethod
    def from_json(cls, text: str) -> Self:
        sweeps: dict[Any, Any] = {}
        return cls(**{k: description.build(v, sweeps) for k, v in json.loads(text).items()})

"""What an analyst would conclude from each trial's data."""

from jaxbandits.core.recorder import Recorder
from jaxbandits.envs.wrapper import Wrapper
from jaxbandits.metrics.answer import Answer
from jaxbandits.metrics.estimates import SampleMeans


class Estimates(Wrapper):
    """`env`, with each trial's estimates as results. Policies and rewards are unchanged.

    Every reward counts, one still on its way too. An arm's true value is its mean averaged over
    the trial's steps, and `recommended`, `simple_regret` and `wrong_winner` then exist even where
    the means change.

    - `sample_size`, `(trial, arm)`: the arm's pulls.
    - `estimate`, `(trial, arm)`: its average reward; NaN if it was never pulled.
    - `estimate_error`, `(trial, arm)`: that less its true value, where the means are known. The
      mean over trials is the bias.
    """

    def validate(self) -> None:
        super().validate()
        self.require_bandit()
        self.require("env", lambda env: env.spec().picks_one_arm, "must take one arm a step")

    def recorders(self) -> dict[str, Recorder]:
        return super().recorders() | {"estimates": SampleMeans(), "answer": Answer(asked_for=True)}

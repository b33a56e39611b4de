"""One small example of each thing that the step allows: any action, masks, stopping, an answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import envs, policies
from jaxbandits.engine import block
from support import accelerator_settings, assert_mean, assert_rate

MEANS = np.array([0.1, 0.4, 0.6, 0.9])


class Slates(jb.Environment):
    """Two arms a step, each of whose clicks is shown, at a price that is lost."""

    def spec(self):
        return jb.Spec(4, action={"arms": jb.spaces.Slate(2), "price": jb.spaces.Box()})

    def init(self, rng):
        return jnp.zeros(2, bool)

    def step(self, state, action, rng):
        clicks = rng.uniform(2) < jnp.asarray(MEANS)[action["arms"]]
        return clicks, clicks.sum() - action["price"]

    def observation(self, state):
        return state

    def regret_of(self, state, action):
        return jnp.maximum(1.5 - jnp.asarray(MEANS)[action["arms"]].sum(), 0) + action["price"]


class Showing(jb.Policy):
    """Shows arm `first` and one of the last two, and counts each arm's clicks."""

    first: int = 0

    def init(self, rng):
        return jnp.zeros(4)

    def select(self, state, context, rng):
        return {"arms": jnp.stack([self.first, 2 + rng.integer(2)]), "price": 0.25}

    def update(self, state, feedback, rng):
        return state.at[feedback.action["arms"]].add(feedback.observation)

    def recommend(self, state):
        return {"arms": jnp.argsort(-state)[:2], "price": 0.0}

    def report(self, state):
        return {"clicks": state}


def test_a_pytree_action_with_an_observation():
    result = jb.simulate(Showing(), Slates(), horizon=200, trials=500)
    assert_mean(result.final_regret, 200 * (1.5 - 0.1 - 0.75 + 0.25))
    np.testing.assert_allclose(result.clicks.sum("arm") - 50, result.final_reward, atol=1e-3)
    assert_mean(result.clicks[:, 0], 20)
    assert result.pulls[:2].values.tolist() == [200, 0]
    assert result.pulls.sum() == pytest.approx(400)
    assert (np.sort(result.recommended_arms) == [2, 3]).all()
    assert (result.simple_regret == 0).all()
    assert (result.trajectory(3)["action_arms"][:, 0] == 0).all()
    with pytest.raises(ValueError, match=r"outside .*Slate"):
        jb.simulate(Showing(2), Slates(), horizon=200, trials=500)
    with pytest.raises(jb.RefusalError, match=r"return an action of .*Slate"):
        jb.simulate(policies.UCB1(1), Slates(), horizon=5, trials=1)


@pytest.mark.parametrize(
    "late",
    [lambda env: envs.Delayed(env, 5), lambda env: envs.Batched(env, 15)],
    ids=["delayed", "batched"],
)
def test_late_feedback_carries_the_action_and_the_observation(late):
    key = jax.random.key(1)
    held = jb.rollout(Showing(), late(Slates()), key, horizon=20).policy_state
    np.testing.assert_array_equal(
        held, jb.rollout(Showing(), Slates(), key, horizon=15).policy_state
    )


class Visitors(jb.Environment):
    """It has no means, as CartPole has none."""

    def spec(self):
        return jb.Spec(3, action=jb.spaces.Counts())

    def init(self, rng):
        return None

    def step(self, state, action, rng):
        return state, action @ jnp.arange(3)


class Splitting(policies.Uniform):
    def select(self, state, context, rng):
        return jnp.array([1000, 0, 7])


def test_counts_as_an_action_and_no_known_means():
    result = jb.simulate(Splitting(), Visitors(), horizon=10, trials=3)
    assert result.pulls.values.tolist() == [10_000, 0, 70]
    assert result.summary()["reward"].item() == 140
    assert not [name for name in result.data if "regret" in name or "optimal" in name]
    jb.check_environment(Visitors(), Splitting())


class Napping(envs.Wrapper):
    """The best arm is asleep on every other step."""

    def begin(self, inner):
        return False

    def observe(self, state, action, reward):
        return ~state.own

    def available_arms(self, state):
        return (jnp.arange(4) < 3) | state.own


class Highest(policies.Uniform):
    obeys: bool = True

    def select(self, state, context, rng):
        return jnp.max(jnp.where(self.spec.available | (not self.obeys), jnp.arange(4), 0))


def test_regret_is_against_the_best_available_arm():
    env = envs.Delayed(Napping(envs.Bernoulli(MEANS)), 2)
    result = jb.simulate(Highest(), env, horizon=10, trials=3)
    assert result.pulls.values.tolist() == [0, 0, 5, 5]
    assert (result.final_regret == 0).all()
    with pytest.raises(ValueError, match="unavailable"):
        jb.simulate(Highest(obeys=False), env, horizon=10, trials=3)


class UntilWins(jb.Policy):
    """Plays arm 0 until it has paid `wins` times."""

    wins: int = 3

    def init(self, rng):
        return 0

    def select(self, state, context, rng):
        return 0

    def probabilities(self, state, context):
        return jnp.array([1 + state, 0])  # not chances: it shows which state was read

    def update(self, state, feedback, rng):
        return state + (feedback.reward > 0)

    def done(self, state):
        return state >= self.wins


TWO = envs.Bernoulli([0.25, 0.75])


def test_a_stopped_trial_is_frozen():
    result = jb.simulate(UntilWins(), TWO, horizon=15, trials=4000)
    stopped = result.stopped.values
    assert_rate(stopped.mean(), stats.nbinom(3, 0.25).cdf(12), 4000)
    assert (result.final_reward[stopped] == 3).all()
    assert result.stopping_time[~stopped].isnull().all()
    steps = result.stopping_time.fillna(15)
    np.testing.assert_array_equal(result.final_regret, 0.5 * steps)
    assert result.pulls[0] == pytest.approx(steps.mean())
    assert (result.recommended == 0).all()
    assert (result.wrong_winner == 1).all()
    trial = int(np.nanargmin(result.stopping_time))
    assert result.trajectory(trial)["reward"].values.tolist() == [1, 1, 1]
    keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), jnp.arange(4000))
    runs = jax.vmap(lambda key: jb.rollout(UntilWins(), TWO, key, horizon=15))(keys)
    np.testing.assert_array_equal((runs.actions == 0).sum(1), steps)
    np.testing.assert_array_equal(runs.gaps.sum(1), result.final_regret)


@pytest.mark.engine
@pytest.mark.parametrize("settings", [lambda: jb.plain_backend(False), accelerator_settings])
def test_work_ends_with_the_last_trial_however_far_the_cap(settings, monkeypatch):
    calls, advance = [], block.Block.advance
    monkeypatch.setattr(block.Block, "advance", lambda *given: calls.append(1) or advance(*given))
    metrics = {"before": lambda step: step.propensity, "t": lambda step: step.t}
    with settings():
        result = jb.simulate(UntilWins(), TWO, horizon=2 * 10**9, trials=1000, metrics=metrics)
    assert len(calls) < 1000
    assert_mean(result.stopping_time, 12)
    assert (result.final_before == 3).all()
    assert (result.final_t == result.stopping_time).all()
    np.testing.assert_allclose(result.mean_regret[-100:], result.final_regret.mean())


def test_the_answer_is_the_highest_sample_mean_with_random_ties():
    env = envs.Bernoulli(jb.Sweep([[0.1, 0.9], [0.4, 0.6], [1, 1]]))
    result = jb.simulate(policies.Uniform(), env, horizon=101, trials=4000)
    assert (result.simple_regret[0] == 0).all()
    # Given n pulls of the worse arm, both arms' successes are binomial.
    wrong, wins = 0.0, np.arange(102)
    for n in range(1, 101):
        chances = np.outer(stats.binom.pmf(wins, n, 0.4), stats.binom.pmf(wins, 101 - n, 0.6))
        ahead = np.sign(np.subtract.outer(wins * (101 - n), wins * n))
        wrong += stats.binom.pmf(n, 101, 0.5) * (chances * (1 + ahead) / 2).sum()
    assert_rate(result.wrong_winner[1].mean(), wrong, 4000)
    assert result.risk()["wrong_arm"].iloc[1] == result.wrong_winner[1].mean()
    assert_rate(result.recommended[2].mean(), 0.5, 4000)


def test_trials_that_met_the_cap_are_not_left_out_of_a_comparison():
    result = jb.simulate(UntilWins(jb.Sweep([1, 9])), TWO, horizon=40, trials=200)
    with pytest.raises(jb.RefusalError, match="do not stop"):
        result.differences(measure="stopping_time")
    assert (result.average("wins").stopping_time.notnull() == result.stopped.all("wins")).all()
    assert np.isnan(result.plot("stopping_time", x="wins").lines[0].get_ydata()[1])
    assert [bar.get_height() for bar in result.plot("pulls", wins=9).patches] == [1, 0]
    rates = result.final_reward / result.stopping_time.fillna(40)
    drawn = result.plot("parameter", measure="reward").lines[0].get_ydata()
    np.testing.assert_allclose(drawn, rates.mean("trial"))


class Triples(jb.Environment):
    rates: tuple

    def spec(self):
        return jb.Spec(4, reward_range=(0, 3), action=jb.spaces.Slate(3))

    def init(self, rng):
        return None

    def step(self, state, action, rng):
        return state, jnp.asarray(self.rates)[action].sum()

    def regret_of(self, state, action):
        return jnp.asarray(self.rates)[1:].sum() - jnp.asarray(self.rates)[action].sum()


class Shuffling(policies.Uniform):
    def select(self, state, context, rng):
        return 1 + jnp.argsort(rng.uniform(3))


def test_the_order_of_a_sum_gives_a_best_action_no_gap():
    rates = jb.Sweep([[0.1, 0.3, 0.4, 0.6], [0.1, 0.2, 0.3, 0.4]])
    assert (jb.simulate(Shuffling(), Triples(rates), horizon=9, trials=9).optimal_rate == 1).all()


class Without(envs.Wrapper):
    arm: int = 0

    def available_arms(self, state):
        return jnp.arange(3) != self.arm


class Insisting(policies.Uniform):
    arm: int = 1

    def select(self, state, context, rng):
        return 1

    def recommend(self, state):
        return self.arm


class OwnRegret(envs.Wrapper):
    def regret_of(self, state, action):
        return self.gaps(state)[action]


def test_the_answer_is_judged_among_the_available_arms_over_all_steps():
    size, fixed = {"horizon": 10, "trials": 1}, Without(envs.Bernoulli([0.9, 0.5, 0.1]))
    assert jb.simulate(Insisting(), fixed, **size).pulls_by_rank.values.tolist() == [10, 0, 0]
    with pytest.raises(ValueError, match="never available"):
        jb.simulate(Insisting(0), fixed, **size)
    late = envs.TimeVarying([[0.9, 0.5, 0.1]] * 9 + [[0.9, 0.1, 0.5]])
    for env, gaps in ((Without(late), [0, 0.32]), (OwnRegret(late), [0.44, 0.76])):
        result = jb.simulate(Insisting(jb.Sweep([1, 2])), env, **size)
        np.testing.assert_allclose(result.simple_regret[:, 0], gaps, rtol=1e-6)
